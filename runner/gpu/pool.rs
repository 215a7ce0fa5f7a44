//! Sharing the GPUs between cells.

use crate::record::Gpu;
use anyhow::Result;
use itertools::Itertools;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use tokio::sync::{Semaphore, SemaphorePermit};

/// Beyond this, programs only queue for the driver.
const MAX_CELLS_PER_GPU: usize = 8;

/// With its names in CUDA_VISIBLE_DEVICES.
struct Device {
    on_host: String,
    /// A container sees every GPU, also those that a batch system hides here, so their numbers differ there.
    in_container: String,
    is_used: bool,
    /// The cells that are using it now, and all that have.
    cells: AtomicUsize,
    leases: AtomicUsize,
}

pub struct GpuPool {
    devices: Vec<Device>,
    free: Semaphore,
    count: usize,
}

pub struct GpuLease<'a> {
    all: &'a [Device],
    device: &'a Device,
    found_others: bool,
    /// The device's count of leases, with this one.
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
            let in_container = uuid.clone().filter(|_| on_host.parse::<u32>().is_ok()).unwrap_or(on_host.clone());
            Device {
                on_host,
                in_container,
                is_used: *gpu == gpus[0],
                cells: AtomicUsize::new(0),
                leases: AtomicUsize::new(0),
            }
        };
        let devices = gpus.iter().zip(uuids).enumerate().map(device).collect_vec();
        let count = jobs.min(MAX_CELLS_PER_GPU * devices.iter().filter(|device| device.is_used).count());
        Self { devices, free: Semaphore::new(count), count }
    }

    /// On the GPU that has the fewest cells.
    pub async fn take(&self, is_exclusive: bool) -> Result<GpuLease<'_>> {
        let _permit = self.free.acquire_many(if is_exclusive { self.count as u32 } else { 1 }).await?;
        let used = self.devices.iter().filter(|device| device.is_used);
        let device = used.min_by_key(|device| device.cells.load(Relaxed)).expect("there is a GPU");
        let found_others = device.cells.fetch_add(1, Relaxed) > 0;
        let number = device.leases.fetch_add(1, Relaxed) + 1;
        Ok(GpuLease { all: &self.devices, device, found_others, number, _permit })
    }
}

impl GpuLease<'_> {
    /// Whether another cell has had the same GPU at any time during this lease.
    pub fn was_shared(&self) -> bool {
        self.found_others || self.device.leases.load(Relaxed) != self.number
    }

    pub fn visible_devices(&self, wants_all: bool, in_container: bool) -> String {
        let devices = if wants_all { self.all } else { std::slice::from_ref(self.device) };
        devices.iter().map(|device| if in_container { &device.in_container } else { &device.on_host }).join(",")
    }
}

impl Drop for GpuLease<'_> {
    fn drop(&mut self) {
        self.device.cells.fetch_sub(1, Relaxed);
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
        let (first, second) = (pool.take(false).await.unwrap(), pool.take(false).await.unwrap());
        assert_eq!([&first, &second].map(|seat| seat.visible_devices(false, true)), ["GPU-a", "GPU-c"]);
        assert_eq!(first.visible_devices(true, true), "GPU-a,GPU-b,GPU-c");
    }
}
