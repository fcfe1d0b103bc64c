//! Threads for one piece of work. They end with it, since the service may share a login node.

use std::io;

use rayon::{ThreadPool, ThreadPoolBuilder};

/// More would wait for the one that reads or writes the file.
const MOST: usize = 4;

pub(crate) fn pool() -> io::Result<ThreadPool> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    ThreadPoolBuilder::new().num_threads(cores.min(MOST)).build().map_err(io::Error::other)
}
