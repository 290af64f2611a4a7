//! Estimates that a few wild values do not move.

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    let middle = values.len().checked_sub(1)? / 2;
    let is_even = values.len() % 2 == 0;
    let (_, lower, above) = values.select_nth_unstable_by(middle, f64::total_cmp);
    Some(if is_even {
        lower.midpoint(above.iter().copied().fold(f64::MAX, f64::min))
    } else {
        *lower
    })
}

/// Theil and Sen's: the median slope between points that are at least `apart` in x.
pub(crate) fn slope(points: &[(f64, f64)], apart: f64) -> Option<f64> {
    let pairs = points
        .iter()
        .enumerate()
        .flat_map(|(index, a)| points[..index].iter().map(move |b| (a.0 - b.0, a.1 - b.1)));
    median(pairs.filter(|(run, _)| run.abs() >= apart).map(|(run, rise)| rise / run))
}
