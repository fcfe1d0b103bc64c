//! Whatever is read of a `SKILL.md` has a safe name, and a description of one line.

#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| heartwood_skills::fuzz::front_matter(file));
