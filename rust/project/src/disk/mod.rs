//! Files and folders: whose they are, which may be a project, and reading and writing them safely.

pub(crate) mod boundary;
pub mod files;
pub mod guarded;
pub mod private;
pub(crate) mod space;
pub(crate) mod text;
pub mod toml_file;
pub(crate) mod user;
