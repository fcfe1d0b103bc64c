//! Signals, limits and scheduling reach only the sandbox's own processes.
//!
//! The target is in a register, so once it is judged the kernel can do the rest.

use rustix::io::Errno;

use super::caller::Caller;
use super::{Answer, Result};
use crate::process::{Census, is_descendant};

/// `None` if the call is not one of these.
pub(super) fn answer(caller: &Caller) -> Option<Result<Answer>> {
    let is_ours = match (caller.number, caller.int(0)) {
        // The program has its own session, and a group never spans two.
        (libc::SYS_kill, 0) => true,
        (libc::SYS_kill, -1) => return Some(Err(Errno::PERM)),
        (libc::SYS_kill, group @ ..0) => {
            Census::default().take().iter().any(|(_, stat)| stat.group == group.wrapping_neg())
        }
        (libc::SYS_setpriority, _) => caller.int(1) == 0 || is_descendant(caller.int(1)),
        (
            libc::SYS_kill
            | libc::SYS_tkill
            | libc::SYS_tgkill
            | libc::SYS_rt_sigqueueinfo
            | libc::SYS_rt_tgsigqueueinfo
            | libc::SYS_pidfd_open
            | libc::SYS_prlimit64
            | libc::SYS_sched_setaffinity
            | libc::SYS_sched_setparam
            | libc::SYS_sched_setscheduler
            | libc::SYS_sched_setattr,
            target,
        ) => is_descendant(target),
        _ => return None,
    };
    Some(if is_ours { Ok(Answer::Proceed) } else { Err(Errno::SRCH) })
}
