//! An archive unpacks to no more than was signed.

#![no_main]

libfuzzer_sys::fuzz_target!(|zip: &[u8]| heartwood_skills::fuzz::archive(zip));
