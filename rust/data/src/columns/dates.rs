//! How a column spells its dates.

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DateFormat {
    order: Order,
    separator: Option<char>,
    is_padded: bool,
    has_century: bool,
    /// What follows the date, with every digit a 0.
    time: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Order {
    YearFirst,
    MonthFirst,
    DayFirst,
    NamedMonth { is_upper: bool },
}

/// One date's spelling. It borrows, since every cell of a column is read as one.
pub(crate) struct Spelled<'a> {
    order: Order,
    separator: Option<u8>,
    is_padded: bool,
    has_century: bool,
    time: &'a [u8],
}

impl<'a> Spelled<'a> {
    pub(crate) fn read(cell: &'a [u8]) -> Option<Self> {
        let run = |text: &'a [u8], is_in: fn(&u8) -> bool| {
            text.split_at(text.iter().position(|byte| !is_in(byte)).unwrap_or(text.len()))
        };
        let (first, rest) = run(cell, u8::is_ascii_digit);
        let separator =
            rest.first().copied().filter(|byte| matches!(byte, b'-' | b'/' | b'.' | b' '));
        let rest = &rest[usize::from(separator.is_some())..];
        let is_named = rest.first()?.is_ascii_alphabetic();
        let (second, rest) =
            run(rest, if is_named { u8::is_ascii_alphabetic } else { u8::is_ascii_digit });
        let rest = separator.map_or(Some(rest), |separator| rest.strip_prefix(&[separator]))?;
        let (third, time) = run(rest, u8::is_ascii_digit);
        let is_month = || MONTHS.iter().any(|month| month.as_bytes().eq_ignore_ascii_case(second));
        let (order, day, year) = match (first.len(), second.len(), third.len()) {
            (1 | 2, 3, 2 | 4) if is_month() => {
                (Order::NamedMonth { is_upper: second[1].is_ascii_uppercase() }, first, third)
            }
            _ if is_named || separator == Some(b' ') => return None,
            (4, 1 | 2, 1 | 2) => (Order::YearFirst, third, first),
            (2, 1 | 2, 2 | 4) if first > &b"12"[..] => (Order::DayFirst, first, third),
            (1 | 2, 1 | 2, 2 | 4) if separator == Some(b'.') => (Order::DayFirst, first, third),
            (1 | 2, 1 | 2, 2 | 4) => (Order::MonthFirst, first, third),
            _ => return None,
        };
        let is_time = |byte: &u8| byte.is_ascii_digit() || b":.+- TZAPMUC".contains(byte);
        let is_padded = day.len() == 2 && second.len() >= 2;
        (time.len() <= 32 && time.iter().all(is_time) && (time.is_empty() || time.contains(&b':')))
            .then_some(Self { order, separator, is_padded, has_century: year.len() == 4, time })
    }

    /// The first date sets the format. Later ones settle what it left open.
    pub(crate) fn refine(self, format: &mut Option<DateFormat>) {
        let format = format.get_or_insert_with(|| {
            let blank = |byte: &u8| match byte {
                b'0'..=b'9' => '0',
                b'P' => 'A',
                other => char::from(*other),
            };
            DateFormat {
                order: self.order,
                separator: self.separator.map(char::from),
                is_padded: true,
                has_century: self.has_century,
                time: self.time.iter().map(blank).collect(),
            }
        });
        format.is_padded &= self.is_padded;
        if (format.order, self.order) == (Order::MonthFirst, Order::DayFirst) {
            format.order = Order::DayFirst;
        }
    }
}

impl DateFormat {
    pub(crate) fn year_first(separator: Option<char>) -> Self {
        Self {
            order: Order::YearFirst,
            separator,
            is_padded: true,
            has_century: true,
            time: String::new(),
        }
    }

    /// `hour` is from 1 to 9, which suits either clock and any padding.
    pub(crate) fn spell(&self, date: Date, hour: u8) -> String {
        let width = if self.is_padded { 2 } else { 1 };
        let (day, month) = (format!("{:0width$}", date.day()), format!("{:0width$}", date.month()));
        let year = date.year().to_string()[if self.has_century { 0 } else { 2 }..].to_owned();
        let name = MONTHS[date.month() as usize - 1];
        let parts = match self.order {
            Order::YearFirst => [year, month, day],
            Order::MonthFirst => [month, day, year],
            Order::DayFirst => [day, month, year],
            Order::NamedMonth { is_upper: true } => [day, name.to_uppercase(), year],
            Order::NamedMonth { is_upper: false } => [day, name.to_owned(), year],
        };
        let separator = self.separator.map(String::from).unwrap_or_default();
        parts.join(&separator) + &self.time.replacen("0:", &format!("{hour}:"), 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn respelled(cells: &[&str]) -> Option<String> {
        let mut format = None;
        for cell in cells {
            Spelled::read(cell.as_bytes())?.refine(&mut format);
        }
        Some(format?.spell(jiff::civil::date(2011, 3, 4), 5))
    }

    #[test]
    fn another_date_is_spelled_as_the_column_spells_its_own() {
        let cases: [(&[&str], &str); 8] = [
            (&["1987-12-31"], "2011-03-04"),
            (&["1987-12-31T23:59:58.123-08:00"], "2011-03-04T05:00:00.000-00:00"),
            (&["01/02/1987", "12/31/1987"], "03/04/2011"),
            (&["01/02/1987", "31/12/1987"], "04/03/2011"),
            (&["12/31/87 1:15 PM", "1/2/87 1:15 PM"], "3/4/11 5:00 AM"),
            (&["01.02.1987"], "04.03.2011"),
            (&["31DEC1987:23:59:58"], "04MAR2011:05:00:00"),
            (&["31-Dec-87"], "04-Mar-11"),
        ];
        for (cells, expected) in cases {
            assert_eq!(respelled(cells).as_deref(), Some(expected));
        }
        for other in
            ["123-45-6789", "1.2.3", "10.12.13.14", "12 mg 10", "2020-01-02 Smith", "7", ""]
        {
            assert_eq!(respelled(&[other]), None, "{other}");
        }
    }
}
