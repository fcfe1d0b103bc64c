//! A SQLite database has a stand-in or is refused, however damaged it is.

#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| heartwood_fuzz::stand_in(&["a.db"], file));
