//! Reads the arguments of a system call from the memory of the process that makes it.

use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, IoSliceMut};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

const PAGE_BYTES: u64 = 4096;
const CHUNK_BYTES: usize = 256;

#[derive(Default)]
pub struct ProcessMemory {
    /// The process that was last read through /proc, and its `mem` file. Opening that file is slow.
    last: Option<(u32, File)>,
}

impl ProcessMemory {
    /// Call this when a process starts another program. An open `mem` file would keep showing the old memory.
    pub fn close(&mut self) {
        self.last = None;
    }

    pub fn read(&mut self, process: u32, address: u64, buffer: &mut [u8]) -> io::Result<()> {
        if let Some((_, file)) = self.last.as_ref().filter(|(last, _)| *last == process)
            && file.read_exact_at(buffer, address).is_ok()
        {
            return Ok(());
        }
        let remote = RemoteIoVec { base: address as usize, len: buffer.len() };
        match process_vm_readv(Pid::from_raw(process as i32), &mut [IoSliceMut::new(buffer)], &[remote]) {
            Ok(count) if count == remote.len => Ok(()),
            Ok(_) => Err(io::ErrorKind::UnexpectedEof.into()),
            // The default seccomp profile of Docker 20.10 forbids that call.
            Err(Errno::EPERM) => {
                let (_, file) = self.last.insert((process, File::open(format!("/proc/{process}/mem"))?));
                file.read_exact_at(buffer, address)
            }
            Err(error) => Err(error.into()),
        }
    }

    pub fn read_path(&mut self, process: u32, address: u64) -> Option<PathBuf> {
        let mut bytes = Vec::new();
        while bytes.len() < libc::PATH_MAX as usize {
            // The next page may not be mapped.
            let start = address + bytes.len() as u64;
            let mut chunk = [0; CHUNK_BYTES];
            let len = CHUNK_BYTES.min((PAGE_BYTES - start % PAGE_BYTES) as usize);
            self.read(process, start, &mut chunk[..len]).ok()?;
            let end = memchr::memchr(0, &chunk[..len]);
            bytes.extend_from_slice(&chunk[..end.unwrap_or(len)]);
            if end.is_some() {
                return Some(OsStr::from_bytes(&bytes).into());
            }
        }
        None
    }
}
