//! How Slurm spells names and lengths of time.

/// Whether it can be a partition's or an account's, and so is safe in a flag.
pub fn is_slurm_name(name: &str) -> bool {
    (1..=100).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

/// Slurm's six spellings, and a number with a unit. `None` for any other, such as `infinite`.
pub fn slurm_minutes(time: &str) -> Option<u32> {
    let time = time.trim().to_lowercase();
    let number = |text: &str| text.trim().parse::<u32>().ok().map(u64::from);
    let units = [("min", 60), ("m", 60), ("h", 3600), ("d", 86_400)];
    let seconds = match units
        .into_iter()
        .find_map(|(unit, seconds)| Some((time.strip_suffix(unit)?, seconds)))
    {
        Some((count, seconds)) => number(count)? * seconds,
        None => {
            let (days, clock) = time
                .split_once('-')
                .map_or((None, time.as_str()), |(days, clock)| (Some(days), clock));
            let parts = clock
                .split(':')
                .map(number)
                .collect::<Option<Vec<_>>>()
                .filter(|parts| parts.len() <= 3)?;
            let weights: &[u64] =
                if days.is_some() || parts.len() == 3 { &[3600, 60, 1] } else { &[60, 1] };
            days.map_or(Some(0), number)? * 86_400
                + parts.iter().zip(weights).map(|(part, weight)| part * weight).sum::<u64>()
        }
    };
    seconds.div_ceil(60).try_into().ok()
}
