//! Writing an SPSS file, uncompressed and in UTF-8.

use super::{MISSING, SECONDS, START_1582, Shown};
use crate::formats::Invented;

const LONGEST_TEXT: usize = 255;
const MOST_MISSING: usize = 3;

#[derive(Default)]
struct Records(Vec<u8>);

impl Records {
    fn numbers(&mut self, numbers: impl IntoIterator<Item = usize>) {
        self.0.extend(numbers.into_iter().flat_map(|number| (number as u32).to_le_bytes()));
    }

    fn padded(&mut self, text: &str, bytes: usize) {
        self.0.extend(start(text, bytes).bytes().chain(std::iter::repeat(b' ')).take(bytes));
    }

    /// `width` is that of a text, and 0 for a number.
    fn value(&mut self, value: &str, width: usize) {
        match width {
            0 => self.0.extend(value.parse().unwrap_or(MISSING).to_le_bytes()),
            _ => self.padded(value, 8),
        }
    }

    fn extension(&mut self, kind: usize, text: &str) {
        self.numbers([7, kind, 1, text.len()]);
        self.0.extend(text.bytes());
    }
}

fn start(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

pub(super) fn write(table: &Invented, shown: &[Shown]) -> Vec<u8> {
    let width = |(at, shown): (usize, &Shown)| {
        if shown.is_text() { table.width(at).min(LONGEST_TEXT) } else { 0 }
    };
    let widths = Vec::from_iter(shown.iter().enumerate().map(width));
    let slots = |width: &usize| width.div_ceil(8).max(1);
    let mut file = Records::default();
    file.padded("$FL2@(#) SPSS DATA FILE", 64);
    file.numbers([2, widths.iter().map(slots).sum(), 0, 0, table.rows()]);
    file.0.extend(100f64.to_le_bytes());
    file.padded("01 Jan 0000:00:00", 84);
    for (at, (column, &width)) in table.columns.iter().zip(&widths).enumerate() {
        let shown = if width > 0 { 1 << 16 | width << 8 } else { shown[at].0 as usize };
        let missing = column.values.levels.iter().filter(|level| level.is_missing && width <= 8);
        let (missing, label) = (missing.take(MOST_MISSING), column.values.label.as_deref());
        file.numbers([2, width, label.iter().count(), missing.clone().count(), shown, shown]);
        file.padded(&format!("V{at}"), 8);
        if let Some(label) = label.map(|label| start(label, LONGEST_TEXT)) {
            file.numbers([label.len()]);
            file.padded(label, label.len().next_multiple_of(4));
        }
        missing.for_each(|level| file.value(&level.value, width));
        for _ in 1..slots(&width) {
            file.numbers([2, u32::MAX as usize, 0, 0, 0, 0]);
            file.padded("", 8);
        }
    }
    let mut slot = 1;
    for (at, width) in widths.iter().enumerate() {
        let labels = table.labels(at);
        if !labels.is_empty() && *width <= 8 {
            file.numbers([3, labels.len()]);
            for (value, label) in &labels {
                let label = start(label, 120);
                file.value(value, *width);
                file.0.push(label.len() as u8);
                file.padded(label, (label.len() + 1).next_multiple_of(8) - 1);
            }
            file.numbers([4, 1, slot]);
        }
        slot += slots(width);
    }
    // A version, IEEE numbers, little-endian, and UTF-8.
    file.numbers([7, 3, 4, 8, 20, 0, 0, u32::MAX as usize, 1, 1, 2, 65_001]);
    let names =
        table.columns.iter().enumerate().map(|(at, column)| format!("V{at}={}", column.name));
    file.extension(13, &Vec::from_iter(names).join("\t"));
    file.extension(20, "UTF-8");
    file.numbers([999, 0]);
    for row in 0..table.rows() {
        for (at, width) in widths.iter().enumerate() {
            let seconds = |days: f64| ((days - f64::from(START_1582)) * SECONDS).round();
            let number =
                table.number(at, row).map(|it| if shown[at].is_date() { seconds(it) } else { it });
            match width {
                0 => file.0.extend(number.unwrap_or(MISSING).to_le_bytes()),
                _ => file.padded(table.text(at, row), slots(width) * 8),
            }
        }
    }
    file.0
}
