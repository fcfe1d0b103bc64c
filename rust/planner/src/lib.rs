//! What a model is, what hardware there is, and whether the one fits the other.
//!
//! It reads and never writes, and has no network client, so that Python can link it cheaply.

pub mod catalog;
mod config;
mod describe;
mod environment;
mod files;
mod fit;
pub mod gguf;
mod hardware;
pub mod safetensors;
mod slurm;

pub use describe::{Description, Needs, Shape, describe, meant};
pub use environment::{Environment, FOR_SLURM};
pub use files::{Files, Folder, is_plain_name, read_json, unusable};
pub use fit::{GPU_SHARE, Preferences, fit};
pub use hardware::{Machine, known_gpu};
pub use slurm::{is_slurm_name, slurm_minutes};
