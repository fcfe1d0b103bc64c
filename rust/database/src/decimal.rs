//! Decimals as Parquet has them: whole numbers of the last place.

/// A value with fewer digits than this left is not rounded.
const LEAST_ROUNDED: i128 = 1_000_000_000;

/// Each group is some digits, and the power of ten of the last. `None` if it does not fit.
pub(crate) fn unscaled(
    is_negative: bool,
    groups: impl Iterator<Item = (u16, i32)>,
    (precision, scale): (u8, u8),
) -> Option<i128> {
    let (mut sum, mut is_rounded) = (0i128, false);
    for (digits, power) in groups.filter(|(digits, _)| *digits > 0) {
        let (digits, shift) = (i128::from(digits), power + i32::from(scale));
        let unit = 10i128.checked_pow(shift.unsigned_abs());
        sum = sum.checked_add(match shift {
            0.. => digits.checked_mul(unit?)?,
            _ => {
                is_rounded |= unit.is_none_or(|unit| digits % unit > 0);
                unit.map_or(0, |unit| (digits + unit / 2) / unit)
            }
        })?;
    }
    let fits = sum < 10i128.pow(precision.into()) && (!is_rounded || sum >= LEAST_ROUNDED);
    fits.then_some(if is_negative { -sum } else { sum })
}

pub(crate) fn from_text(text: &str, bounds: (u8, u8)) -> Option<i128> {
    let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let unsigned = number.strip_prefix('-').unwrap_or(number);
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    let first =
        i32::from(i16::try_from(whole.len()).ok()?) - 1 + i32::from(exponent.parse::<i16>().ok()?);
    let groups = digits().zip(0..).map(|(digit, at)| (u16::from(digit - b'0'), first - at));
    let is_number = !unsigned.is_empty() && digits().all(|it| it.is_ascii_digit());
    is_number.then(|| unscaled(unsigned != number, groups, bounds))?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_is_exact_or_keeps_nine_digits_or_is_refused() {
        let cases = [
            ("-12.50", (5, 2), Some(-1250)),
            ("0E-9", (38, 9), Some(0)),
            ("12345678901234567890", (38, 18), Some(12345678901234567890 * 10i128.pow(18))),
            ("0.66666666666666666667", (38, 18), Some(666666666666666667)),
            ("123456789012345678901", (38, 18), None),
            ("5e-30", (38, 18), None),
            ("NaN", (38, 18), None),
        ];
        for (text, bounds, expected) in cases {
            assert_eq!(from_text(text, bounds), expected, "{text}");
        }
    }
}
