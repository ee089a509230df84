//! Whether any process has a store open under a given name, even one that has been deleted.
//!
//! A new file is a first use, or it replaces one whose holders still trust their leases. Nothing
//! beside the file can tell which, because it may have been deleted too. So each user keeps a shared
//! lock, which hinders nobody, on a byte that stands for the name: one in the file's directory, which
//! containers may share, and one in the root, which outlasts the directory.

use std::fs::File;
use std::path::Path;

use nix::libc::off_t;

pub(super) struct Presence(Vec<(File, off_t)>);

impl Presence {
    pub fn open(path: &Path) -> Self {
        let mark = |directory: &Path| {
            let name = path.strip_prefix(directory).ok()?.as_os_str().as_encoded_bytes();
            let hash = sha1_smol::Sha1::from(name).digest().bytes();
            let at = off_t::from_le_bytes(*hash.first_chunk()?) & (off_t::MAX >> 1);
            Some((File::open(directory).ok()?, at))
        };
        Self(path.parent().into_iter().chain([Path::new("/")]).filter_map(mark).collect())
    }
}

#[cfg(target_os = "linux")]
mod locks {
    use nix::fcntl::{FcntlArg, fcntl};
    use nix::libc::{F_RDLCK, F_WRLCK};

    use super::super::door::{byte, is_free};

    impl super::Presence {
        pub fn has_company(&self) -> bool {
            self.0.iter().any(|(directory, at)| {
                let mut probe = byte(F_WRLCK, *at);
                fcntl(directory, FcntlArg::F_OFD_GETLK(&mut probe)).is_ok() && !is_free(&probe)
            })
        }

        pub fn announce(self) -> Self {
            for (directory, at) in &self.0 {
                let _ = fcntl(directory, FcntlArg::F_OFD_SETLK(&byte(F_RDLCK, *at)));
            }
            self
        }
    }
}

/// Other systems have no lock that belongs to a descriptor and covers one byte.
#[cfg(not(target_os = "linux"))]
impl Presence {
    pub fn has_company(&self) -> bool {
        false
    }

    pub fn announce(self) -> Self {
        self
    }
}
