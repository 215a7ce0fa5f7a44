//! The step that compiles the host side, shared between architectures where that is shown to be safe.

use super::Split;
use crate::build::cache::hollow;
use crate::files;
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use std::path::Path;

impl Split<'_> {
    pub(super) async fn compile_host_side(&mut self, argv: &[String]) -> Result<i32> {
        let included = |ending: &str| {
            self.files
                .iter()
                .filter(|(name, _)| name.ends_with(ending))
                .map(|(name, digest)| (name.clone(), digest.clone()))
                .collect_vec()
        };
        let (stubs, fatbins) = (included(".stub.c"), included(".fatbin.c"));
        let is_gcc = !self.request.compiler.description.contains("clang");
        let hollowed = match &fatbins[..] {
            [(name, _)] if is_gcc && !self.request.has_debug_info && !stubs.is_empty() => {
                hollow::hollow(&fs_err::read_to_string(self.scratch.join(name))?).map(|hollowed| (name, hollowed))
            }
            _ => None,
        };
        let Some((fatbin, hollowed)) = hollowed else { return self.shared(argv, argv, (stubs, fatbins)).await };
        self.replace(fatbin, &hollowed.source)?;

        let (to_assembly, assembly) = self.retargeted(argv, "-S", "host.s")?;
        let without_arch = to_assembly.iter().filter(|arg| !arg.starts_with("-D__CUDA_ARCH")).cloned().collect_vec();
        let generated = self.files.keys().filter(|name| name.ends_with(".cudafe1.cpp") || name.ends_with(".stub.c"));
        let generated: Vec<Vec<u8>> = generated.map(|name| fs_err::read(self.scratch.join(name))).try_collect()?;
        let mentions_arch = generated.iter().any(|text| memchr::memmem::find(text, b"__CUDA_ARCH_").is_some());
        let identity = if mentions_arch || !self.headers_ignore_arch(argv, &generated).await? {
            &to_assembly
        } else {
            &without_arch
        };
        // A stub has a line marker with its own path, which only messages could show.
        let stub_lines = |name: &String| {
            let text = fs_err::read_to_string(self.scratch.join(name))?;
            anyhow::Ok(text.lines().filter(|line| !(line.starts_with('#') && line.ends_with(".stub.c\""))).join("\n"))
        };
        let stubs: Vec<String> = stubs.iter().map(|(name, _)| stub_lines(name)).try_collect()?;
        let exit = self.shared(&to_assembly, identity, (stubs, &hollowed.source)).await?;
        if exit != 0 {
            return Ok(exit);
        }
        let filled =
            hollowed.fill(&fs_err::read_to_string(self.scratch.join(&assembly))?).context("the marker is lost")?;
        self.replace(&assembly, &filled)?;
        let object = argv.iter().skip_while(|arg| *arg != "-o").take(2).cloned();
        let assemble = [argv[0].clone(), "-c".into(), files::text(&self.scratch.join(&assembly))]
            .into_iter()
            .chain(object)
            .collect_vec();
        let logged = self.log.len();
        ensure!(self.shared(&assemble, &assemble, ()).await? == 0 && self.log.len() == logged, "the assembler objects");
        Ok(0)
    }

    /// Whether the few toolkit headers that generated code includes read the same for this architecture as for another.
    async fn headers_ignore_arch(&self, argv: &[String], generated: &[Vec<u8>]) -> Result<bool> {
        let lines = generated.iter().flat_map(|text| text.split(|byte| *byte == b'\n')).map(String::from_utf8_lossy);
        // These lines are all that decides what those headers hold.
        let directives = lines.filter(|line| line.starts_with("#include") || line.starts_with("#define"));
        let directives = directives.filter(|line| !line.contains(".stub.c") && !line.contains("_NV_ANON_NAMESPACE"));
        let text = directives
            .map(|line| if line.contains(".fatbin.c") { "#include \"fatbinary_section.h\"".into() } else { line })
            .join("\n");
        let flags = argv
            .iter()
            .filter(|arg| !arg.starts_with(&self.scratch_text) && !["-o", "-c"].contains(&arg.as_str()))
            .cloned()
            .collect_vec();
        let expand = async |flags: Vec<String>| {
            let key = files::digest(&(&self.request.context, &flags, &text));
            let expansion = async {
                let source = self.request.toolkit.workspace.folder()?.join("directives.cpp");
                fs_err::write(&source, format!("{text}\n"))?;
                let output = self
                    .start(
                        &[flags, ["-E", "-P", "-dD", &files::text(&source)].map(String::from).into()].concat(),
                        &self.env,
                    )
                    .await?;
                let lines = output.stdout.lines().filter(|line| !line.starts_with("#define __CUDA_ARCH_"));
                Ok((output.end.code().unwrap_or(1), files::digest(&lines.collect_vec())))
            };
            self.cache.listings.get(&self.request.lane(&key), expansion).await
        };
        let any_arch = flags.iter().map(|flag| match flag.split_once('=') {
            Some((name, _)) if name.starts_with("-D__CUDA_ARCH") => format!("{name}=750"),
            _ => flag.clone(),
        });
        let reference = expand(any_arch.collect()).await?;
        Ok(reference.0 == 0 && expand(flags).await? == reference)
    }

    /// The old file is unlinked first, because the store has it under another name.
    fn replace(&mut self, name: &str, text: &str) -> Result<()> {
        let path: &Path = &self.scratch.join(name);
        fs_err::remove_file(path)?;
        fs_err::write(path, text)?;
        self.files.insert(name.to_owned(), files::digest_of_bytes(text.as_bytes()));
        Ok(())
    }
}
