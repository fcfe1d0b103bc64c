//! Which system calls a sandboxed program may make.
//!
//! Whatever is not listed fails with `ENOSYS`, which makes libraries fall back as they would on an
//! old kernel. That covers ptrace, process_vm_*, pidfd_getfd, io_uring, bpf, perf, userfaultfd,
//! keyrings, mounts, namespaces, file handles, inotify, fanotify, clone3, openat2, memfd_create
//! (whose memory no cap could count), and every call that is yet to be invented.

use std::collections::BTreeMap;

use libc::*;

use crate::bpf::{self, Rule};
use crate::{Method, Policy};
use Rule::{Allow, Fail, Supervise};

/// Calls that touch only the caller, or descriptors that it holds.
#[rustfmt::skip]
const HARMLESS: &[c_long] = &[
    // Descriptors.
    SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_preadv, SYS_pwritev,
    SYS_preadv2, SYS_pwritev2, SYS_close, SYS_close_range, SYS_lseek, SYS_dup, SYS_dup2, SYS_dup3,
    SYS_pipe, SYS_pipe2, SYS_flock, SYS_fsync, SYS_fdatasync, SYS_sync_file_range, SYS_syncfs,
    SYS_sync, SYS_ftruncate, SYS_fallocate, SYS_fadvise64, SYS_readahead, SYS_getdents,
    SYS_getdents64, SYS_sendfile, SYS_splice, SYS_tee, SYS_vmsplice, SYS_copy_file_range,
     SYS_eventfd, SYS_eventfd2, SYS_signalfd, SYS_signalfd4,
    SYS_poll, SYS_ppoll, SYS_select, SYS_pselect6, SYS_epoll_create, SYS_epoll_create1,
    SYS_epoll_ctl, SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2,
    // Names and sizes, but no content. Supervising them is slow, and is done only to hide those.
    SYS_stat, SYS_lstat, SYS_fstat, SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs, SYS_access,
    SYS_faccessat, SYS_faccessat2, SYS_readlink, SYS_readlinkat, SYS_getcwd, SYS_chdir, SYS_fchdir,
    SYS_umask,
    // Sockets that are connected or listening already.
    SYS_accept, SYS_accept4, SYS_recvfrom, SYS_recvmsg, SYS_recvmmsg, SYS_shutdown,
    SYS_getsockname, SYS_getpeername, SYS_getsockopt,
    // Memory.
    SYS_brk, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_msync, SYS_madvise, SYS_mincore,
    SYS_mlock, SYS_mlock2, SYS_munlock, SYS_mlockall, SYS_munlockall, SYS_mbind, SYS_get_mempolicy,
    SYS_set_mempolicy, SYS_membarrier, SYS_pkey_alloc, SYS_pkey_free, SYS_pkey_mprotect,
    // Threads, children and one's own signals.
    SYS_fork, SYS_vfork, SYS_exit, SYS_exit_group, SYS_wait4, SYS_waitid, SYS_futex,
    SYS_futex_waitv, SYS_set_tid_address, SYS_set_robust_list, SYS_rseq, SYS_arch_prctl,
    SYS_restart_syscall, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigpending,
    SYS_rt_sigtimedwait, SYS_rt_sigsuspend, SYS_sigaltstack, SYS_pause, SYS_pidfd_send_signal,
    SYS_setsid, SYS_setpgid, SYS_personality, SYS_getrlimit, SYS_setrlimit,
    // Time.
    SYS_time, SYS_times, SYS_gettimeofday, SYS_clock_gettime, SYS_clock_getres, SYS_clock_nanosleep,
    SYS_nanosleep, SYS_alarm, SYS_getitimer, SYS_setitimer, SYS_timer_create, SYS_timer_settime,
    SYS_timer_gettime, SYS_timer_getoverrun, SYS_timer_delete, SYS_timerfd_create,
    SYS_timerfd_settime, SYS_timerfd_gettime,
    // Identity, which cannot grow without capabilities.
    SYS_getpid, SYS_getppid, SYS_gettid, SYS_getpgrp, SYS_getpgid, SYS_getsid, SYS_getuid,
    SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getresuid, SYS_getresgid, SYS_getgroups, SYS_setuid,
    SYS_setgid, SYS_setreuid, SYS_setregid, SYS_setresuid, SYS_setresgid, SYS_setgroups,
    SYS_setfsuid, SYS_setfsgid, SYS_capget, SYS_capset,
    // Questions about the machine.
    SYS_uname, SYS_sysinfo, SYS_getrusage, SYS_getrandom, SYS_getcpu, SYS_getpriority,
    SYS_sched_yield, SYS_sched_getaffinity, SYS_sched_getparam, SYS_sched_getscheduler,
    SYS_sched_getattr, SYS_sched_get_priority_max, SYS_sched_get_priority_min,
    SYS_sched_rr_get_interval, SYS_ioprio_get,
];

/// Calls that read, run or change what a path names.
#[rustfmt::skip]
const FILES: &[c_long] = &[
    SYS_open, SYS_openat, SYS_creat, SYS_mkdir, SYS_mkdirat, SYS_mknod, SYS_mknodat, SYS_unlink,
    SYS_unlinkat, SYS_rmdir, SYS_rename, SYS_renameat, SYS_renameat2, SYS_link, SYS_linkat,
    SYS_symlink, SYS_symlinkat, SYS_truncate, SYS_chmod, SYS_fchmod, SYS_fchmodat, SYS_fchmodat2,
    SYS_chown, SYS_lchown, SYS_fchown, SYS_fchownat, SYS_utime, SYS_utimes, SYS_futimesat,
    SYS_utimensat, SYS_execve, SYS_execveat,
];

#[rustfmt::skip]
const ATTRIBUTES: &[c_long] = &[
    SYS_getxattr, SYS_lgetxattr, SYS_fgetxattr, SYS_listxattr, SYS_llistxattr, SYS_flistxattr,
    SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
];

const SIGNALS: &[c_long] =
    &[SYS_kill, SYS_tkill, SYS_tgkill, SYS_rt_sigqueueinfo, SYS_rt_tgsigqueueinfo, SYS_pidfd_open];

/// Calls whose first argument is a process, or 0 for the caller.
const TUNING: &[c_long] = &[
    SYS_prlimit64,
    SYS_sched_setaffinity,
    SYS_sched_setparam,
    SYS_sched_setscheduler,
    SYS_sched_setattr,
];

#[rustfmt::skip]
const SYSTEM_V: &[c_long] = &[
    SYS_shmget, SYS_shmat, SYS_shmdt, SYS_shmctl, SYS_semget, SYS_semop, SYS_semtimedop, SYS_semctl,
    SYS_msgget, SYS_msgsnd, SYS_msgrcv, SYS_msgctl,
];

/// Others can change the flags of a file that is open only for reading, or type into a terminal.
#[rustfmt::skip]
const IOCTLS: &[Ioctl] = &[
    FIONREAD, FIONBIO, FIOCLEX, FIONCLEX,
    // The only terminals that a program can hold are those that it made.
    TCGETS, TCGETS2, TCSETS, TCSETSW, TCSETSF, TCSETS2, TCSETSW2, TCSETSF2, TCFLSH, TCSBRK, TIOCOUTQ,
    TIOCGWINSZ, TIOCSWINSZ, TIOCGPGRP, TIOCSPGRP, TIOCGSID, TIOCSCTTY, TIOCNOTTY, TIOCGPTN,
    TIOCSPTLCK, TIOCGPTPEER,
];

/// The families of request that NVIDIA's, AMD's and the direct rendering drivers use.
const GPU_IOCTL_TYPES: [u8; 4] = [0, b'F', b'K', b'd'];

const F_SETSIG: c_int = 10;
const F_SETOWN_EX: c_int = 15;

pub(crate) fn program(method: Method, policy: &Policy) -> Vec<sock_filter> {
    let mut table = BTreeMap::new();
    let mut set = |calls: &[c_long], rule: Rule| {
        table.extend(calls.iter().map(|&call| (call as u32, rule.clone())))
    };
    set(HARMLESS, Allow);

    let namespaces = CLONE_NEWUSER
        | CLONE_NEWNS
        | CLONE_NEWPID
        | CLONE_NEWNET
        | CLONE_NEWIPC
        | CLONE_NEWUTS
        | CLONE_NEWCGROUP;
    set(&[SYS_clone], without_flags(0, namespaces, EPERM));
    set(&[SYS_unshare], without_flags(0, namespaces | CLONE_NEWTIME, EPERM));
    // With a listener of its own, a process that outlived its supervisor could answer itself.
    set(&[SYS_seccomp], without_flags(1, SECCOMP_FILTER_FLAG_NEW_LISTENER as c_int, EPERM));
    // The supervisor could not read the memory of a process that made itself undumpable.
    set(&[SYS_prctl], choose(0, &[PR_SET_DUMPABLE], Fail(0), Allow));
    // These send signals to any process, or hold up whoever opens a file next.
    let signalling = [F_SETOWN, F_SETOWN_EX, F_SETSIG, F_SETLEASE, F_NOTIFY];
    let fcntl = choose(1, &signalling, Fail(EPERM), Allow);
    if policy.is_beside_actions {
        // A lock shows on every host of a cluster. So none is taken, and libraries that insist go on.
        set(&[SYS_flock], Fail(0));
        let locking = [F_SETLK, F_SETLKW, F_OFD_SETLK, F_OFD_SETLKW];
        set(&[SYS_fcntl], choose(1, &locking, Fail(0), fcntl));
    } else {
        set(&[SYS_fcntl], fcntl);
    }
    let gpu = GPU_IOCTL_TYPES
        .iter()
        .filter(|_| policy.has_gpu)
        .map(|&kind| (u32::from(kind) << 8, Allow));
    let other_ioctls = Rule::Match {
        argument: 1,
        mask: 0xff00,
        cases: gpu.collect(),
        otherwise: Box::new(Fail(ENOTTY)),
    };
    set(
        &[SYS_ioctl],
        choose(
            1,
            &IOCTLS.iter().map(|&request| request as c_int).collect::<Vec<_>>(),
            Allow,
            other_ioctls,
        ),
    );

    if policy.supervises_files(method) {
        set(FILES, Supervise);
        set(&[SYS_umask], Supervise);
        // As on a file system that has none, which every tool that copies them is ready for.
        set(ATTRIBUTES, Fail(EOPNOTSUPP));
    } else {
        set(FILES, Allow);
        set(ATTRIBUTES, Allow);
    }
    if method.has_supervisor() {
        // To know which programs ran.
        set(&[SYS_execve, SYS_execveat], Supervise);
    }
    if method.has_namespaces() {
        for calls in [SIGNALS, TUNING, SYSTEM_V, &[SYS_setpriority]] {
            set(calls, Allow);
        }
    } else {
        set(SIGNALS, Supervise);
        set(TUNING, choose(0, &[0], Allow, Supervise));
        set(&[SYS_setpriority], choose(0, &[PRIO_PROCESS as c_int], Supervise, Fail(EPERM)));
    }

    if policy.supervises_status(method) {
        set(&[SYS_stat, SYS_lstat, SYS_fstat, SYS_newfstatat], Supervise);
        set(&[SYS_statx], Fail(ENOSYS));
    }
    if policy.supervises_names(method) {
        set(&[SYS_getdents64], Supervise);
        set(&[SYS_getdents], Fail(ENOSYS));
    }
    if !policy.secrets.is_empty() {
        // It would tell which pages of a shared file a run on the real data chose to read.
        set(&[SYS_mincore], Fail(ENOSYS));
    }

    // A datagram names its destination in memory with every send, so only streams can be supervised.
    let streams = |then: Rule| Rule::Match {
        argument: 1,
        mask: 0xf,
        cases: vec![(SOCK_STREAM as u32, then.clone()), (SOCK_SEQPACKET as u32, then)],
        otherwise: Box::new(Fail(EACCES)),
    };
    let sockets = if method.has_supervisor() { Supervise } else { Allow };
    // ZeroMQ aborts unless netlink fails with this very error.
    let others = choose(0, &[AF_NETLINK], Fail(EOPNOTSUPP), Fail(EAFNOSUPPORT));
    set(&[SYS_socket], choose(0, &[AF_UNIX, AF_INET, AF_INET6], streams(sockets.clone()), others));
    set(&[SYS_socketpair], choose(0, &[AF_UNIX], streams(Allow), Fail(EAFNOSUPPORT)));
    set(&[SYS_bind, SYS_listen, SYS_connect], sockets);
    // Fast open connects as it sends.
    set(&[SYS_sendto, SYS_sendmmsg], without_flags(3, MSG_FASTOPEN, EOPNOTSUPP));
    set(&[SYS_sendmsg], without_flags(2, MSG_FASTOPEN, EOPNOTSUPP));
    set(&[SYS_setsockopt], socket_options());

    bpf::compile(&table, &Fail(ENOSYS))
}

/// Leaves out the options that route a packet elsewhere, or share a port with a process outside.
fn socket_options() -> Rule {
    const SO_BINDTOIFINDEX: c_int = 62;
    let refused = || Fail(ENOPROTOOPT);
    let cases = [
        (
            SOL_SOCKET,
            choose(
                2,
                &[SO_REUSEPORT],
                Fail(0),
                choose(2, &[SO_BINDTODEVICE, SO_BINDTOIFINDEX], refused(), Allow),
            ),
        ),
        (IPPROTO_TCP, choose(2, &[TCP_ULP], refused(), Allow)),
        (
            IPPROTO_IP,
            choose(2, &[IP_TOS, IP_TTL, IP_RECVERR, IP_BIND_ADDRESS_NO_PORT], Allow, refused()),
        ),
        (IPPROTO_IPV6, choose(2, &[IPV6_V6ONLY, IPV6_TCLASS, IPV6_RECVERR], Allow, refused())),
    ];
    let cases = cases.map(|(level, rule)| (level.cast_unsigned(), rule)).into();
    Rule::Match { argument: 1, mask: u32::MAX, cases, otherwise: Box::new(refused()) }
}

fn choose(argument: u32, values: &[c_int], then: Rule, otherwise: Rule) -> Rule {
    let cases = values.iter().map(|value| (value.cast_unsigned(), then.clone())).collect();
    Rule::Match { argument, mask: u32::MAX, cases, otherwise: Box::new(otherwise) }
}

fn without_flags(argument: u32, flags: c_int, error: c_int) -> Rule {
    Rule::Match {
        argument,
        mask: flags.cast_unsigned(),
        cases: vec![(0, Allow)],
        otherwise: Box::new(Fail(error)),
    }
}
