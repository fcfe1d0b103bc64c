//! Compiles a table of system calls into a seccomp program.
//!
//! The `seccompiler` crate cannot hand a call to a supervisor, nor give calls different errors.

use std::collections::BTreeMap;

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JA, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W,
    sock_filter,
};

const X86_64: u32 = 0xc000_003e;

/// Offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    Allow,
    /// Fails with this error number, or with 0 pretends to succeed.
    Fail(i32),
    Supervise,
    /// Chooses by the masked low half of an argument, which is all the kernel reads of an `int`.
    Match {
        argument: u32,
        mask: u32,
        cases: Vec<(u32, Rule)>,
        otherwise: Box<Rule>,
    },
}

/// Calls that are not in the table get `unlisted`. So do x32 calls, whose numbers are far above ours.
pub(crate) fn compile(table: &BTreeMap<u32, Rule>, unlisted: &Rule) -> Vec<sock_filter> {
    let last = table.keys().next_back().copied().unwrap_or(0);
    let mut ranges: Vec<_> =
        (0..=last + 1).map(|number| (number, table.get(&number).unwrap_or(unlisted))).collect();
    ranges.dedup_by_key(|(_, rule)| *rule);
    // A 32-bit call has other numbers, so nothing about it can be judged.
    let start = [
        load(ARCHITECTURE),
        jump(BPF_JEQ, X86_64, 1, 0),
        verdict(libc::SECCOMP_RET_KILL_PROCESS),
        load(NUMBER),
    ];
    [&start[..], &search(&ranges)].concat()
}

/// A binary search of `ranges`, each of which starts at its number.
fn search(ranges: &[(u32, &Rule)]) -> Vec<sock_filter> {
    match ranges.split_at(ranges.len() / 2) {
        ([], only) => rule(only[0].1),
        (low, high) => {
            let below = search(low);
            [&[jump(BPF_JGE, high[0].0, 0, 1), skip(&below)][..], &below, &search(high)].concat()
        }
    }
}

fn rule(rule: &Rule) -> Vec<sock_filter> {
    match rule {
        Rule::Allow => vec![verdict(libc::SECCOMP_RET_ALLOW)],
        Rule::Fail(error) => vec![verdict(libc::SECCOMP_RET_ERRNO | error.cast_unsigned())],
        Rule::Supervise => vec![verdict(libc::SECCOMP_RET_USER_NOTIF)],
        Rule::Match { argument, mask, cases, otherwise } => {
            let mut code =
                vec![load(ARGUMENTS + 8 * argument), statement(BPF_ALU | BPF_AND | BPF_K, *mask)];
            for (value, then) in cases {
                let then = self::rule(then);
                code.extend([jump(BPF_JEQ, *value, 1, 0), skip(&then)]);
                code.extend(then);
            }
            code.extend(self::rule(otherwise));
            code
        }
    }
}

fn load(offset: u32) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn verdict(action: u32) -> sock_filter {
    statement(BPF_RET | BPF_K, action)
}

/// A conditional jump reaches only 255 instructions, so every long way is taken with this.
fn skip(code: &[sock_filter]) -> sock_filter {
    statement(BPF_JMP | BPF_JA, code.len() as u32)
}

fn jump(test: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { jt, jf, ..statement(BPF_JMP | test | BPF_K, k) }
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}
