//! Sharing the GPUs between cells.

use crate::record::Gpu;
use anyhow::Result;
use itertools::Itertools;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tokio::sync::{Semaphore, SemaphorePermit};

/// With more cells than this on one GPU, programs only wait for the driver.
const MAX_CELLS_PER_GPU: usize = 8;

/// One GPU. `on_host` and `in_container` are its names in CUDA_VISIBLE_DEVICES.
struct Device {
    on_host: String,
    /// A container sees every GPU, including those that a batch system hides on the host, so the indices differ there.
    in_container: String,
    /// Whether it is of the same model as the first GPU. Only such GPUs are leased.
    is_eligible: bool,
    active_leases: AtomicUsize,
    total_leases: AtomicUsize,
}

/// Leases the GPUs to cells, and limits how many cells run at once.
pub struct GpuPool {
    devices: Vec<Device>,
    permits: Semaphore,
    capacity: usize,
}

/// One cell's use of a GPU, which ends when this is dropped.
pub struct GpuLease<'a> {
    all: &'a [Device],
    device: &'a Device,
    /// Whether another cell was using the GPU when this lease began.
    was_busy: bool,
    /// The device's `total_leases` when this lease began, including this one.
    number: usize,
    _permit: SemaphorePermit<'a>,
}

impl GpuPool {
    /// Uses every GPU of the first one's model, so that a verdict does not depend on which was free.
    pub fn new(gpus: &[Gpu], uuids: &[Option<String>], jobs: usize) -> Self {
        let visible = std::env::var("CUDA_VISIBLE_DEVICES").ok();
        let device = |(index, (gpu, uuid)): (usize, (&Gpu, &Option<String>))| {
            let given = visible.as_deref().and_then(|list| list.split(',').nth(index));
            let on_host = given.map_or(index.to_string(), |name| name.trim().into());
            let in_container = match uuid {
                Some(uuid) if on_host.parse::<u32>().is_ok() => uuid.clone(),
                _ => on_host.clone(),
            };
            Device {
                on_host,
                in_container,
                is_eligible: *gpu == gpus[0],
                active_leases: AtomicUsize::new(0),
                total_leases: AtomicUsize::new(0),
            }
        };
        let devices = gpus.iter().zip(uuids).enumerate().map(device).collect_vec();
        let capacity = jobs.min(MAX_CELLS_PER_GPU * devices.iter().filter(|device| device.is_eligible).count());
        Self { devices, permits: Semaphore::new(capacity), capacity }
    }

    /// Leases the GPU that has the fewest cells. An exclusive lease waits until no other cell is running.
    pub async fn acquire(&self, is_exclusive: bool) -> Result<GpuLease<'_>> {
        let _permit = self.permits.acquire_many(if is_exclusive { self.capacity as u32 } else { 1 }).await?;
        let eligible = self.devices.iter().filter(|device| device.is_eligible);
        let device = eligible.min_by_key(|device| device.active_leases.load(Relaxed)).expect("there is a GPU");
        let was_busy = device.active_leases.fetch_add(1, Relaxed) > 0;
        let number = device.total_leases.fetch_add(1, Relaxed) + 1;
        Ok(GpuLease { all: &self.devices, device, was_busy, number, _permit })
    }
}

impl GpuLease<'_> {
    /// Whether another cell has had the same GPU at any time during this lease.
    pub fn was_shared(&self) -> bool {
        self.was_busy || self.device.total_leases.load(Relaxed) != self.number
    }

    pub fn visible_devices(&self, wants_all: bool, in_container: bool) -> String {
        let devices = if wants_all { self.all } else { std::slice::from_ref(self.device) };
        devices.iter().map(|device| if in_container { &device.in_container } else { &device.on_host }).join(",")
    }
}

impl Drop for GpuLease<'_> {
    fn drop(&mut self) {
        self.device.active_leases.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cuda::{Capability, Version};

    #[tokio::test]
    async fn cells_spread_over_one_model_and_a_container_is_given_uuids() {
        let gpu = |name: &str| Gpu {
            name: name.into(),
            capability: Capability(90),
            driver: "1".into(),
            cuda: Version::new(13, 0),
        };
        let pool =
            GpuPool::new(&["big", "small", "big"].map(gpu), &["GPU-a", "GPU-b", "GPU-c"].map(|id| Some(id.into())), 2);
        let (first, second) = (pool.acquire(false).await.unwrap(), pool.acquire(false).await.unwrap());
        assert_eq!([&first, &second].map(|lease| lease.visible_devices(false, true)), ["GPU-a", "GPU-c"]);
        assert_eq!(first.visible_devices(true, true), "GPU-a,GPU-b,GPU-c");
    }
}
