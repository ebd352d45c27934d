//! The axes of a plot: where a value falls, and which labels there is room for.

use crate::base::units::Seconds;

/// The width of a plotting area in pixels, at least, on a phone and elsewhere. `report.css` switches between the two.
const WIDTHS: [f64; 2] = [230.0, 400.0];
const LETTER_WIDTH: f64 = 7.5;
const MAX_TIME_TICKS: usize = 8;
/// The ticks within each power of ten, from the finest to the coarsest.
const ROUND_STEPS: [&[f64]; 4] = [&[1.0, 1.5, 2.0, 3.0, 5.0, 7.0], &[1.0, 2.0, 5.0], &[1.0, 3.0], &[1.0]];

pub struct Axis {
    low: f64,
    high: f64,
    pub is_logarithmic: bool,
}

/// A label along the bottom of a plot.
pub struct Label<'a> {
    /// In percent of the width.
    pub at: f64,
    pub text: &'a str,
    pub fits_on_a_phone: bool,
}

impl Axis {
    /// An axis that just spans `values`.
    pub fn spanning(values: impl Iterator<Item = f64>, is_logarithmic: bool) -> Self {
        let (low, high) = values.fold((f64::INFINITY, 0.0), |(low, high), value| (value.min(low), value.max(high)));
        Self { low, high, is_logarithmic }
    }

    /// An axis that `seconds` nearly fill, so that close curves lie apart and none lies on the edge.
    pub fn of_times(seconds: impl Iterator<Item = f64>) -> Self {
        let Self { low, high, .. } = Self::spanning(seconds, true);
        let margin = (high / low).powf(0.08).max(1.02);
        Self { low: low / margin, high: high * margin, is_logarithmic: true }
    }

    /// Whether `value` is on the axis, or beyond it by less than `factor`.
    pub fn is_within(&self, value: f64, factor: f64) -> bool {
        (self.low / factor..=self.high * factor).contains(&value)
    }

    /// Where `value` falls, in percent of the axis.
    pub fn percent(&self, value: f64) -> f64 {
        let level = |value: f64| if self.is_logarithmic { value.ln() } else { value };
        let span = level(self.high) - level(self.low);
        let share = if span > 0.0 { (level(value) - level(self.low)) / span } else { 0.5 };
        (share * 1e4).round() / 100.0
    }

    /// Round times on the axis with their labels, as fine as there is room for.
    pub fn time_ticks(&self) -> Vec<(f64, String)> {
        let of = |steps: &[f64]| -> Vec<f64> {
            (-10..5).flat_map(|power| steps.iter().map(move |step| step * 10_f64.powi(power))).collect()
        };
        let even = of(&[1.0, 2.0, 5.0]).into_iter().find(|step| step * 6.0 >= self.high - self.low);
        let even = even.filter(|_| self.high < 4.0 * self.low);
        let even = even.map(|step| (0..8).map(|index| ((self.low / step).floor() + f64::from(index)) * step).collect());
        let candidates = even.into_iter().chain(ROUND_STEPS.map(of));
        let mut ticks = Vec::new();
        for candidate in candidates {
            ticks = candidate.into_iter().filter(|&tick| self.is_within(tick, 1.0)).collect();
            if ticks.len() <= MAX_TIME_TICKS {
                break;
            }
        }
        let mut ticks: Vec<_> = ticks.into_iter().map(|tick| (tick, Seconds(tick * 1.000_001).to_string())).collect();
        ticks.dedup_by(|a, b| a.1 == b.1);
        ticks
    }

    /// Those of `ticks` whose labels do not overprint each other.
    pub fn labels<'a>(&self, ticks: &'a [(f64, String)]) -> Vec<Label<'a>> {
        let mut labels: Vec<Label> = Vec::new();
        for width in WIDTHS {
            for (value, text) in ticks {
                let at = self.percent(*value);
                let is_clear = |other: &Label| {
                    let needed = (text.len() + other.text.len() + 2) as f64 / 2.0 * LETTER_WIDTH;
                    (at - other.at).abs() / 100.0 * width >= needed
                };
                if labels.iter().all(is_clear) {
                    labels.push(Label { at, text, fits_on_a_phone: width == WIDTHS[0] });
                }
            }
        }
        labels
    }
}

/// Ticks for an axis of `1 / (1 - quantile)`, from the minimum up to `high`.
pub fn percentile_ticks(high: f64) -> impl Iterator<Item = (f64, String)> {
    let nines = (1..).map(|nines| {
        let (one_in, decimals) = (10_f64.powi(nines), (nines as usize).saturating_sub(2));
        (one_in, format!("p{:.decimals$}", 100.0 - 100.0 / one_in))
    });
    [(1.0, "min".into()), (2.0, "p50".into())].into_iter().chain(nines).take_while(move |(one_in, _)| *one_in <= high)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_range_of_times_has_a_few_ticks_and_lies_clear_of_the_edges() {
        for (low, high) in [(5e-6, 5e-6), (5.5e-6, 5.8e-6), (2e-6, 7e-6), (2.1e-6, 9e-6), (3e-7, 4e-3), (1e-9, 5.0)] {
            let axis = Axis::of_times([low, high].into_iter());
            assert!((2..=11).contains(&axis.time_ticks().len()), "{:?}", axis.time_ticks());
            assert!(axis.percent(low) > 5.0 && axis.percent(high) < 95.0);
            assert!(low == high || axis.percent(high) - axis.percent(low) > 50.0, "close curves lie apart");
        }
    }

    #[test]
    fn of_two_labels_that_would_overprint_one_is_left_out() {
        let ticks = [8.0, 1000.0, 1024.0, 65536.0].map(|size: f64| (size, size.to_string()));
        let labels = Axis::spanning(ticks.iter().map(|tick| tick.0), true).labels(&ticks);
        assert_eq!(Vec::from_iter(labels.iter().map(|label| label.text)), ["8", "1000", "65536"]);
    }
}
