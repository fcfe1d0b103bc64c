//! No text after a traceback hides its type from the lanes.

#![no_main]

use heartwood_repair::trace;

const TRACEBACK: &str = "Traceback (most recent call last):\n  File \"x.py\", line 1\nOSError: ";

libfuzzer_sys::fuzz_target!(|log: &[u8]| {
    let _ = trace::read(log, "log");
    if let Ok(fault) = trace::read([TRACEBACK.as_bytes(), log].concat().as_slice(), "log") {
        assert!(fault.types.iter().any(|name| name == "OSError"));
    }
});
