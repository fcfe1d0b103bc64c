//! Who is calling, by the kernel's account.

use heartwood_protocol::wire::GATEWAY_NAME;
use heartwood_protocol::{Actor, Interface};

/// The interface is told by the name of the caller's process. It says how the user acted, and
/// grants nothing.
pub(crate) fn of(uid: u32, pid: Option<i32>) -> Actor {
    let name = pid.and_then(|pid| std::fs::read(format!("/proc/{pid}/comm")).ok());
    let is_gateway = name.is_some_and(|name| name.trim_ascii_end() == GATEWAY_NAME.to_bytes());
    let program = pid.and_then(|pid| std::fs::read_link(format!("/proc/{pid}/exe")).ok());
    let interface = match program.as_ref().and_then(|program| program.file_name()?.to_str()) {
        _ if is_gateway => Interface::Web,
        Some(program) if program.starts_with("python") => Interface::Python,
        _ => Interface::Terminal,
    };
    Actor { uid, user: heartwood_project::user_name(uid), interface }
}

/// The client that started this process. It is still the parent for as long as it waits for our word.
pub(crate) fn parent() -> Actor {
    let starter = rustix::process::getppid().map(rustix::process::Pid::as_raw_pid);
    of(rustix::process::geteuid().as_raw(), starter)
}
