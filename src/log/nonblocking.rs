//! Writes to a standard stream without blocking. Setting `O_NONBLOCK` on the stream itself would
//! also affect every process that shares it.

use std::fs::File;
use std::io::{self, Write};

#[derive(Debug)]
#[cfg_attr(not(target_os = "linux"), expect(dead_code, reason = "only Linux constructs one"))]
pub(super) struct NonBlockingWriter {
    file: File,
    is_socket: bool,
}

impl NonBlockingWriter {
    /// Returns `None` if `stream` supports only blocking writes, as a terminal does.
    #[cfg(target_os = "linux")]
    pub(super) fn open(stream: &impl std::os::fd::AsFd) -> Option<Self> {
        use std::io::IsTerminal;
        use std::os::fd::AsRawFd;
        use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};

        let mut file = File::from(stream.as_fd().try_clone_to_owned().ok()?);
        let file_type = file.metadata().ok()?.file_type();
        if file_type.is_fifo() {
            // Linux defines `SOCK_NONBLOCK` as `O_NONBLOCK`.
            let flags = rustix::net::SocketFlags::NONBLOCK.bits().cast_signed();
            let path = format!("/proc/self/fd/{}", file.as_raw_fd());
            file = File::options().write(true).custom_flags(flags).open(path).ok()?;
        }
        (!file.is_terminal()).then_some(Self { file, is_socket: file_type.is_socket() })
    }

    #[cfg(not(target_os = "linux"))]
    pub(super) fn open<S>(_stream: &S) -> Option<Self> {
        None
    }

    pub(super) fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        #[cfg(target_os = "linux")]
        if self.is_socket {
            return Ok(rustix::net::send(&self.file, bytes, rustix::net::SendFlags::DONTWAIT)?);
        }
        (&self.file).write(bytes)
    }
}
