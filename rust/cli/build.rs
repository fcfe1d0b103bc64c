//! Packs the executable's relocations where the C library can unpack them. That is 3 MB less for
//! each process to read as it starts.

use std::env;
use std::process::Command;

fn main() {
    // With it, the wheel is built for machines with an older library than this one's.
    println!("cargo::rerun-if-env-changed=HEARTWOOD_GLIBC");
    let is_for_here =
        env::var("HOST") == env::var("TARGET") && env::var_os("HEARTWOOD_GLIBC").is_none();
    if is_for_here && glibc().is_some_and(|version| version >= (2, 36)) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
}

fn glibc() -> Option<(u32, u32)> {
    let said =
        String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout)
            .ok()?;
    let mut numbers = said.trim().strip_prefix("glibc ")?.split('.').map(str::parse);
    numbers.next()?.ok().zip(numbers.next()?.ok())
}
