//! What the targets for tables share.

use std::panic;
use std::sync::Once;

/// Declares the bytes as a file of each name.
pub fn stand_in(names: &[&str], file: &[u8]) {
    static HOOK: Once = Once::new();
    // A library's panic that becomes an error is no finding.
    HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !heartwood_data::is_catching_panics() {
                report(panic);
            }
        }));
    });
    for name in names {
        heartwood_data::fuzz::stand_in(tempfile::tempdir().unwrap().path(), name, file);
    }
}
