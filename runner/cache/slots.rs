//! The run's job slots, which all of its processes share. A slot is a locked file, so it is freed if its process is
//! killed.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

/// The memory that one compiler may need for code with many templates.
const BYTES_PER_JOB: u64 = 1 << 30;
const POLL_INTERVAL: Duration = Duration::from_millis(1);
const MEMORY_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Limits the number of jobs that run at the same time.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobSlots {
    pub folder: PathBuf,
    pub count: usize,
}

/// How many more jobs fit into the memory that the machine and this process's cgroup have left.
pub fn jobs_that_fit_in_memory() -> usize {
    let available = sysinfo::System::new().map_or(u64::MAX, |mut system| {
        system.refresh_memory_specifics(sysinfo::MemoryRefreshKind::nothing().with_ram());
        let in_cgroup =
            system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory.saturating_sub(limits.rss));
        in_cgroup.min(system.available_memory())
    });
    (available / BYTES_PER_JOB) as usize
}

impl JobSlots {
    /// Waits for the lock of this name. Dropping the file releases it.
    pub fn lock(&self, name: &str) -> Result<File> {
        let file = fs_err::File::create(self.folder.join(name))?.into_file();
        file.lock()?;
        Ok(file)
    }

    fn open_slot_files(&self) -> Result<Vec<File>> {
        let open = |slot| Ok(fs_err::File::create(self.folder.join(format!("slot-{slot}")))?.into_file());
        (0..self.count).map(open).collect()
    }

    /// Waits for a free slot. If other jobs are running, it also waits until there is enough memory. Dropping the file
    /// releases the slot.
    pub fn acquire(&self) -> Result<File> {
        self.acquire_when(|| jobs_that_fit_in_memory() > 0)
    }

    fn acquire_when(&self, has_memory: impl Fn() -> bool) -> Result<File> {
        let _queue = self.lock("queue")?;
        let mut slots = self.open_slot_files()?;
        let slot = loop {
            match slots.iter().position(|slot| slot.try_lock().is_ok()) {
                Some(free) => break slots.swap_remove(free),
                None => std::thread::sleep(POLL_INTERVAL),
            }
        };
        while !has_memory() && slots.iter().any(|other| other.try_lock().is_err()) {
            std::thread::sleep(MEMORY_POLL_INTERVAL);
        }
        Ok(slot)
    }

    /// Waits until no other job is running. No other job can start until the files are dropped.
    pub fn acquire_all(&self) -> Result<Vec<File>> {
        let _queue = self.lock("queue")?;
        let slots = self.open_slot_files()?;
        slots.iter().try_for_each(File::lock)?;
        Ok(slots)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    #[test]
    fn jobs_run_one_at_a_time_while_memory_is_short() {
        let folder = tempfile::tempdir().unwrap();
        let (slots, running) = (JobSlots { folder: folder.path().into(), count: 3 }, AtomicUsize::new(0));
        let job = || {
            let _slot = slots.acquire_when(|| false).unwrap();
            assert_eq!(running.fetch_add(1, SeqCst), 0);
            std::thread::sleep(Duration::from_millis(20));
            running.fetch_sub(1, SeqCst);
        };
        std::thread::scope(|scope| (0..3).for_each(|_| drop(scope.spawn(job))));
        let _side_by_side = [(); 3].map(|()| slots.acquire_when(|| true).unwrap());
    }
}
