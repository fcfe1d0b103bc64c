//! The canonical spelling is ASCII, means what the input meant, and is its own spelling.

#![no_main]

use heartwood_audit::respell;
use serde_json::Value;

libfuzzer_sys::fuzz_target!(|json: &str| {
    let Some(spelled) = respell(json) else { return };
    assert!(spelled.is_ascii());
    assert_eq!(respell(&spelled).as_ref(), Some(&spelled));
    // Python reads `-0` as the integer, and serde_json as a float.
    if let Ok(value) = serde_json::from_str::<Value>(json)
        && !json.contains("-0")
    {
        assert_eq!(serde_json::from_str::<Value>(&spelled).ok(), Some(value));
    }
});
