//! Inspects the device code that a cell built: which GPUs should run it, which resources it uses, and whether its PTX
//! assembles.

use super::{Builder, Job};
use crate::binary::{self, cubin, fatbin};
use crate::cuda::load::{DeviceCode, Module};
use crate::cuda::{Arch, CodeKind, Target};
use crate::record::{BuildRecord, PtxasFailure};
use crate::toolkit::Command;
use crate::{diagnose, files};
use anyhow::Result;
use itertools::Itertools;
use std::path::{Path, PathBuf};

/// The most kernels whose resources are recorded. A template library can generate thousands.
const MAX_KERNELS: usize = 50;

/// The cubin or PTX of one module for one target.
struct CodeImage {
    code: DeviceCode,
    content: Vec<u8>,
}

/// The modules of an object, or of a kernel's output, that hold kernels.
fn modules_in(arch: Option<&Arch>, path: &Path) -> Result<Vec<Vec<CodeImage>>> {
    let bytes = binary::map(path)?;
    let fatbins = match path.extension().and_then(|extension| extension.to_str()) {
        Some("ptx" | "cubin") => {
            let target = arch.map(|arch| DeviceCode { target: arch.targets()[0], ptx: None });
            let code = if cubin::code(&bytes).is_some() { target } else { binary::ptx_code(&bytes).or(target) };
            return Ok(code.map(|code| vec![CodeImage { code, content: bytes.to_vec() }]).into_iter().collect());
        }
        Some("fatbin") => fatbin::parse(&bytes)?,
        _ => binary::fatbins(&bytes)?,
    };
    let read_image = |image: &fatbin::Image| {
        Ok(CodeImage {
            code: DeviceCode { target: image.target, ptx: image.ptx },
            content: image.content()?.into_owned(),
        })
    };
    fatbins
        .iter()
        .filter(|fatbin| fatbin.has_kernels())
        .map(|fatbin| fatbin.images.iter().map(read_image).collect())
        .collect()
}

impl Builder {
    /// Records the modules, prediction and resources of the cell's own objects. The linked program is not used, because
    /// a static library would add its kernels to it.
    pub(super) async fn inspect_device_code(
        &self,
        job: &Job,
        objects: Vec<PathBuf>,
        is_relocatable: bool,
        record: &mut BuildRecord,
    ) -> Result<()> {
        let arch = job.arch.clone();
        let read = move || objects.iter().map(|object| modules_in(arch.as_ref(), object)).flatten_ok().try_collect();
        let found: Vec<Vec<CodeImage>> = files::blocking(read).await?;
        let modules = found.iter().map(|images| Module(images.iter().map(|image| image.code).collect()));
        // A device link leaves PTX out, and the driver then takes it from the objects.
        let modules =
            modules.filter(|module| job.expected_arch().is_none_or(|arch| module.arch() == arch)).collect_vec();
        if job.retarget.is_some() {
            record.modules = modules;
            return Ok(());
        }
        record.predicted = job.predict(&modules);

        // The objects are read in reverse, because relocatable code has its final size only after the device link.
        let cubins = found.iter().rev().flatten().filter(|image| image.code.target.code == CodeKind::Machine);
        let resources = cubins.flat_map(|image| cubin::resources(&image.content, &image.code.target.to_string()));
        record.resources =
            resources.unique_by(|used| (used.kernel.clone(), used.arch.clone())).sorted().take(MAX_KERNELS).collect();

        let has_machine_code = |ptx: Target| {
            found.iter().flatten().any(|image| image.code.target == Target { code: CodeKind::Machine, ..ptx })
        };
        for image in found
            .iter()
            .flatten()
            .filter(|image| image.code.target.code == CodeKind::Ptx && !has_machine_code(image.code.target))
        {
            record.ptx_objection = record.ptx_objection.take().or(self.check_ptx(job, image, is_relocatable).await?);
        }
        record.modules = modules;
        Ok(())
    }

    /// Assembles the PTX for the oldest and the newest GPU that could load it, and returns the first error from ptxas.
    async fn check_ptx(&self, job: &Job, ptx: &CodeImage, is_relocatable: bool) -> Result<Option<PtxasFailure>> {
        let Ok(probe) = job.toolkit.probe() else { return Ok(None) };
        let Some(ptxas) = probe.tools.iter().find(|tool| tool.ends_with("ptxas")) else { return Ok(None) };
        let source = ptx.code.target;
        let fitting = probe.capabilities.iter().filter(|gpu| source.fits(**gpu)).collect_vec();
        let targets = [fitting.first(), fitting.last()].into_iter().flatten().dedup();
        let targets = targets
            .map(|gpu| Target { capability: **gpu, code: CodeKind::Machine, ..source }.to_string())
            .collect_vec();
        let key = files::digest(&(
            "ptxas objection",
            &job.toolkit.identity,
            files::digest_of_bytes(&ptx.content),
            &targets,
            is_relocatable,
        ));
        let cache = self.cache(job).await?;
        if let Some(known) = cache.as_ref().and_then(|cache| cache.load_value(&key)) {
            return Ok(known);
        }
        let text = ptx.content.split(|byte| *byte == 0).next().unwrap_or_default();
        fs_err::write(job.folder.join("embedded.ptx"), text)?;
        let mut objection = None;
        for target in targets {
            // ptxas reports its errors before it optimizes, and optimizing takes most of its time.
            let argv = [
                files::path_string(ptxas),
                "-O0".into(),
                format!("-arch={target}"),
                "embedded.ptx".into(),
                "-o".into(),
                "embedded.cubin".into(),
            ];
            let _slot = self.acquire_slot().await?;
            let output = job
                .toolkit
                .run(Command::new(argv.into_iter().chain(is_relocatable.then(|| "-c".into())), &job.folder))
                .await?;
            if output.end.code().is_none() || diagnose::machine_fault(&output.text()).is_some() {
                return Ok(None);
            }
            if !output.succeeded() {
                objection = Some(PtxasFailure { target, output: output.text() });
                break;
            }
        }
        if let Some(cache) = cache {
            cache.save_value(&key, &objection)?;
        }
        Ok(objection)
    }
}
