//! Doing a piece of work once, however many tasks ask for it at the same time.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use tokio::sync::OnceCell;

/// The results of asynchronous work, by key.
pub struct Memo<T>(Mutex<HashMap<String, Arc<OnceCell<T>>>>);

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Memo<T> {
    /// Runs `work` unless the key has a result. An error is not stored, so the next caller tries again.
    pub async fn get(&self, key: &str, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        let cell = self.0.lock().unwrap().entry(key.to_owned()).or_default().clone();
        cell.get_or_try_init(|| work).await.cloned()
    }
}
