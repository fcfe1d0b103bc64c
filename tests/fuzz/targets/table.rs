//! Any file can be checked for release, and any table that can be profiled has a stand-in.

#![no_main]

use heartwood_data::Checker;
use heartwood_protocol::checks::Rule;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let checker = Checker::new(None, Rule::AllOfUs).unwrap();
    for name in ["a.csv", "a.md", "a.json", "a.html"] {
        checker.check(name, file).unwrap();
    }
    heartwood_fuzz::stand_in(&["a.csv"], file);
});
