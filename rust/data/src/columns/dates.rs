//! How a column spells its dates. A day is counted from 1970.

use serde::{Deserialize, Serialize};

pub(crate) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
/// A year of two digits from this one on is in the last century.
const PIVOT: i32 = 30;
const WEEKDAYS: [&str; 7] =
    ["Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct DateFormat {
    /// How many letters of the weekday come first, at the most.
    weekday: usize,
    order: Order,
    month: Month,
    separators: [String; 2],
    is_padded: bool,
    has_century: bool,
    /// What follows the date, with every digit a 0.
    time: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Order {
    Year,
    Month,
    Day,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Month {
    Number,
    Name { is_short: bool, case: Case },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Case {
    Lower,
    Title,
    Upper,
}

/// One date's spelling. It borrows, since every cell of a column is read as one.
pub(crate) struct Spelled<'a> {
    weekday: usize,
    /// What comes first.
    order: Order,
    month: Month,
    /// As they were written.
    parts: [i32; 3],
    separators: [&'a [u8]; 2],
    is_padded: bool,
    has_century: bool,
    time: &'a [u8],
}

impl<'a> Spelled<'a> {
    /// Most dates are like this, and there are millions.
    #[inline]
    pub(crate) fn iso(cell: &'a [u8]) -> Option<Self> {
        let (&[a, b, c, d, b'-', e, f, b'-', g, h], time) = cell.split_first_chunk()? else {
            return None;
        };
        let [a, b, c, d, e, f, g, h] = [a, b, c, d, e, f, g, h].map(|it| i32::from(it ^ b'0'));
        let is_date = [a, b, c, d, e, f, g, h].iter().all(|digit| *digit < 10) && is_time(time);
        is_date.then_some(Self {
            weekday: 0,
            order: Order::Year,
            month: Month::Number,
            parts: [a * 1000 + b * 100 + c * 10 + d, e * 10 + f, g * 10 + h],
            separators: [b"-", b"-"],
            is_padded: true,
            has_century: true,
            time,
        })
    }

    pub(crate) fn read(cell: &'a [u8]) -> Option<Self> {
        let run = |text: &'a [u8], is_in: fn(&u8) -> bool| {
            text.split_at(text.iter().position(|byte| !is_in(byte)).unwrap_or(text.len()))
        };
        let part = |text: &'a [u8]| match text.first()?.is_ascii_digit() {
            true => Some(run(text, u8::is_ascii_digit)).filter(|(it, _)| it.len() <= 4),
            false => Some(run(text, u8::is_ascii_alphabetic)).filter(|(it, _)| it.len() >= 3),
        };
        let gap = |text| {
            Some(run(text, |byte| b"-/., ".contains(byte))).filter(|(gap, _)| gap.len() <= 2)
        };
        let (word, after) = run(cell, u8::is_ascii_alphabetic);
        let is_weekday = |name: &&str| [*name, &name[..3]].iter().any(|it| it.as_bytes() == word);
        let weekday = (after.starts_with(b", ") && WEEKDAYS.iter().any(is_weekday)).then_some(word);
        let cell = weekday.map_or(cell, |_| &after[2..]);
        let (first, rest) = part(cell).filter(|_| (6..=48).contains(&cell.len()))?;
        let (before, rest) = gap(rest)?;
        let (second, rest) = part(rest)?;
        let (after, rest) = gap(rest)?;
        let (third, time) = run(rest, u8::is_ascii_digit);
        let is_name = |part: &[u8]| part[0].is_ascii_alphabetic();
        let is_marked = before == after && matches!(before, b"-" | b"/" | b".");
        let order = match (first.len(), second.len(), third.len()) {
            (_, 1 | 2, 2 | 4) if is_name(first) => Order::Month,
            _ if is_name(first) || !is_name(second) && !is_marked => return None,
            (4, _, 1 | 2) if is_name(second) || second.len() <= 2 => Order::Year,
            (1 | 2, _, 2 | 4) if is_name(second) => Order::Day,
            (2, 1 | 2, 2 | 4) if first > &b"12"[..] => Order::Day,
            (1 | 2, 1 | 2, 2 | 4) if before == b"." => Order::Day,
            (1 | 2, 1 | 2, 2 | 4) => Order::Month,
            _ => return None,
        };
        let (year, month, day) = match order {
            Order::Year => (first, second, third),
            Order::Month => (third, first, second),
            Order::Day => (third, second, first),
        };
        let value = |part: &[u8]| match is_name(part) {
            false => Some(part.iter().fold(0, |sum, digit| sum * 10 + i32::from(digit - b'0'))),
            true => MONTHS.iter().zip(1..).find_map(|(name, number)| {
                let mut spellings = [*name, &name[..3]].into_iter();
                spellings.any(|it| it.as_bytes().eq_ignore_ascii_case(part)).then_some(number)
            }),
        };
        is_time(time).then_some(Self {
            weekday: weekday.map_or(0, |name| if name.len() == 3 { 3 } else { 9 }),
            order,
            parts: [value(first)?, value(second)?, value(third)?],
            month: if is_name(month) { Month::named(month) } else { Month::Number },
            separators: [before, after],
            is_padded: day.len() == 2 && month.len() >= 2,
            has_century: year.len() == 4,
            time,
        })
    }

    /// The first date sets the format. Later ones settle what it left open. Returns its day.
    #[inline]
    pub(crate) fn refine(&self, format: &mut Option<DateFormat>) -> i32 {
        let format = format.get_or_insert_with(|| self.format());
        format.is_padded &= self.is_padded;
        match (&mut format.month, self.month) {
            (Month::Number, Month::Number)
                if (format.order, self.order) == (Order::Month, Order::Day) =>
            {
                format.order = Order::Day
            }
            // May is both.
            (Month::Name { is_short, .. }, Month::Name { is_short: false, .. }) => {
                *is_short = false
            }
            _ => {}
        }
        let is_open = (self.order, self.month) == (Order::Month, Month::Number);
        let (year, month, day) = match (self.order, self.parts) {
            (Order::Year, [year, month, day]) | (Order::Day, [day, month, year]) => {
                (year, month, day)
            }
            (_, [day, month, year]) if is_open && format.order == Order::Day => (year, month, day),
            (_, [month, day, year]) => (year, month, day),
        };
        let century = if year < PIVOT { 2000 } else { 1900 };
        day_of(if self.has_century { year } else { century + year }, month, day)
    }

    /// Whether code that reads dates of this format could read it.
    #[inline]
    pub(crate) fn suits(&self, format: &DateFormat) -> bool {
        (self.order == Order::Year) == (format.order == Order::Year)
            && self.separators[0].first() == format.separators[0].as_bytes().first()
            && self.has_century == format.has_century
    }

    fn format(&self) -> DateFormat {
        let blank = |byte: &u8| match byte {
            b'0'..=b'9' => '0',
            b'P' => 'A',
            b'p' => 'a',
            other => char::from(*other),
        };
        DateFormat {
            weekday: self.weekday,
            order: self.order,
            month: self.month,
            separators: self.separators.map(|gap| String::from_utf8_lossy(gap).into_owned()),
            is_padded: true,
            has_century: self.has_century,
            time: self.time.iter().map(blank).collect(),
        }
    }
}

#[inline]
fn is_time(time: &[u8]) -> bool {
    let is_part = |byte: &u8| byte.is_ascii_digit() || b":.,+- TZAPMUCGapm".contains(byte);
    match time {
        [] | [b' ' | b'T', _, _, b':', _, _, b':', _, b'0'..=b'9'] => {
            time.iter().skip(1).all(|byte| (b'0'..=b':').contains(byte))
        }
        _ => time.len() <= 32 && time.contains(&b':') && time.iter().all(is_part),
    }
}

impl Month {
    fn named(name: &[u8]) -> Self {
        let case = match (name[0].is_ascii_uppercase(), name[1].is_ascii_uppercase()) {
            (_, true) => Case::Upper,
            (true, _) => Case::Title,
            _ => Case::Lower,
        };
        Self::Name { is_short: name.len() == 3, case }
    }
}

impl DateFormat {
    pub(crate) fn year_first(separator: &str, has_time: bool) -> Self {
        Self {
            weekday: 0,
            order: Order::Year,
            month: Month::Number,
            separators: [separator; 2].map(str::to_owned),
            is_padded: true,
            has_century: true,
            time: if has_time { " 00:00:00" } else { "" }.to_owned(),
        }
    }

    pub(crate) fn has_time(&self) -> bool {
        !self.time.is_empty()
    }

    /// `hour` is up to 9, which suits either clock and any padding.
    pub(crate) fn spell(&self, day: i32, hour: u8) -> String {
        let weekday = WEEKDAYS[day.rem_euclid(7) as usize];
        let weekday =
            if self.weekday > 0 { format!("{weekday:.0$}, ", self.weekday) } else { String::new() };
        let (year, month, day) = date_of(day);
        let (width, name) = (if self.is_padded { 2 } else { 1 }, MONTHS[month as usize - 1]);
        let month = match self.month {
            Month::Number => format!("{month:0width$}"),
            Month::Name { is_short, case } => {
                let name = if is_short { &name[..3] } else { name };
                match case {
                    Case::Lower => name.to_lowercase(),
                    Case::Title => name.to_owned(),
                    Case::Upper => name.to_uppercase(),
                }
            }
        };
        let day = format!("{day:0width$}");
        let year =
            if self.has_century { format!("{year:04}") } else { format!("{:02}", year % 100) };
        let [first, second, third] = match self.order {
            Order::Year => [year, month, day],
            Order::Month => [month, day, year],
            Order::Day => [day, month, year],
        };
        // SAS puts a colon before the hour too.
        let (lead, time) = self.time.split_at(self.time.find('0').unwrap_or(0));
        let (time, [before, after]) =
            (time.replacen("0:", &format!("{hour}:"), 1), &self.separators);
        [&weekday, &first, before, &second, after, &third, lead, &time].concat()
    }
}

/// A month or a day that is out of range runs over.
#[inline]
pub(crate) fn day_of(year: i32, month: i32, day: i32) -> i32 {
    // Years start in March here, so that a leap day comes last.
    let (year, month) = if month <= 2 { (year - 1, month + 9) } else { (year, month - 3) };
    year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day - 719_469
}

/// The year, the month and the day of the month, in the years 1 to 9999.
pub(crate) fn date_of(day: i32) -> (i32, i32, i32) {
    let day = day.clamp(day_of(1, 1, 1), day_of(9999, 12, 31));
    let latest = |from: i32, start: &dyn Fn(i32) -> i32| {
        (0..=from).rev().find(|it| start(*it) <= day).unwrap_or(1)
    };
    let year = latest((f64::from(day) / 365.2425) as i32 + 1971, &|year| day_of(year, 1, 1));
    let month = latest(12, &|month| day_of(year, month, 1));
    (year, month, day - day_of(year, month, 1) + 1)
}

/// Of `20110304`.
pub(crate) fn unpack(number: f64) -> i32 {
    let number = number.clamp(0.0, 99_991_231.0) as i32;
    day_of(number / 10_000, number / 100 % 100, number % 100)
}

/// The days, with their fraction, of what [`DateFormat::year_first`] spells.
pub(crate) fn moment(spelled: &str) -> Option<f64> {
    let day = Spelled::iso(spelled.as_bytes())?.refine(&mut None);
    let hour = spelled.get(11..13).and_then(|hour| hour.parse().ok()).unwrap_or(0.0);
    Some(f64::from(day) + hour / 24.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With the day of the last of them.
    fn respelled(cells: &[&str]) -> Option<(String, (i32, i32, i32))> {
        let (mut format, mut day) = (None, 0);
        for cell in cells {
            day = Spelled::read(cell.as_bytes())?.refine(&mut format);
        }
        Some((format?.spell(day_of(2011, 3, 4), 5), date_of(day)))
    }

    #[test]
    fn another_date_is_spelled_as_the_column_spells_its_own() {
        let cases: [(&[&str], &str); 14] = [
            (&["Sunday, February 1, 1987"], "Friday, March 4, 2011"),
            (&["1987-02-01"], "2011-03-04"),
            (&["1987-02-01T23:59:58.123-08:00"], "2011-03-04T05:00:00.000-00:00"),
            (&["12/31/1987", "02/01/1987"], "03/04/2011"),
            (&["31/12/1987", "01/02/1987"], "04/03/2011"),
            (&["12/31/87 1:15 PM", "2/1/87 1:15 PM"], "3/4/11 5:00 AM"),
            (&["01.02.1987"], "04.03.2011"),
            (&["01FEB1987:23:59:58"], "04MAR2011:05:00:00"),
            (&["01feb1987"], "04mar2011"),
            (&["01-Feb-87"], "04-Mar-11"),
            (&["May 12, 1987", "February 1, 1987"], "March 4, 2011"),
            (&["1 February 1987"], "4 March 2011"),
            (&["Feb 01 1987 11:15pm"], "Mar 04 2011 05:00am"),
            (&["1987/2/1"], "2011/3/4"),
        ];
        for (cells, expected) in cases {
            assert_eq!(respelled(cells), Some((expected.to_owned(), (1987, 2, 1))));
        }
        for other in
            ["123-45-6789", "1.2.3", "10.12.13.14", "12 mg 10", "2020-01-02 Smith", "Ward 1 20", ""]
        {
            assert_eq!(respelled(&[other]), None, "{other}");
        }
    }

    #[test]
    fn days_are_those_of_the_calendar() {
        let start = jiff::civil::date(1970, 1, 1);
        for day in (-700_000..2_900_000).step_by(997) {
            let date = start + jiff::Span::new().days(day);
            let parts = (date.year().into(), date.month().into(), date.day().into());
            assert_eq!((date_of(day), day_of(parts.0, parts.1, parts.2)), (parts, day));
        }
    }
}
