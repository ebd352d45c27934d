//! Round trips in the bins of a stored baseline, which are small enough to keep a hundred sets for each pair.

use std::fmt;

use integer_encoding::VarInt;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An hour, which no timeout reaches.
pub(super) const MAX_NS: u64 = 3_600_000_000_000;
/// The most bins that `of` and `merge` leave.
const MAX_BINS: usize = 80;

/// The bins that hold samples, ascending, with their counts. A bin is the exponent and the first 6 bits
/// of an `f32`, so it is 1/64 of a power of two wide.
///
/// A fleet has a hundred million of them, so they are packed as variable-length integers. The sum of the counts comes first.
/// Then each bin has its distance from the bin before it, and its count. One with no samples is empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Histogram(Box<[u8]>);

/// The most that the sum and the bins take when they are packed.
const MAX_PACKED_BYTES: usize = 10 + MAX_BINS * (3 + 5);

/// Takes the first integer off `bytes`. Nearly all have one byte, and those need no call.
#[inline]
fn take_integer(bytes: &mut &[u8]) -> Option<u64> {
    let (integer, length) = match bytes.first()? {
        &byte @ ..0x80 => (byte.into(), 1),
        _ => u64::decode_var(bytes)?,
    };
    *bytes = &bytes[length..];
    Some(integer)
}

impl Histogram {
    const DROPPED_BITS: u32 = f32::MANTISSA_DIGITS - 1 - 6;

    fn bin_of(ns: u64) -> u16 {
        // The conversion would round up into the next bin, so the digits that an `f32` cannot hold are cut off first.
        let ns = ns.min(MAX_NS);
        let excess = (u64::BITS - ns.leading_zeros()).saturating_sub(f32::MANTISSA_DIGITS);
        (((ns >> excess << excess) as f32).to_bits() >> Self::DROPPED_BITS) as u16
    }

    fn start_of(bin: u16) -> f64 {
        f32::from_bits(u32::from(bin) << Self::DROPPED_BITS).into()
    }

    /// It takes [`MAX_BINS`] at most, in ascending order.
    fn pack(bins: &[(u16, u32)]) -> Self {
        if bins.is_empty() {
            return Self::default();
        }
        let (mut bytes, mut previous) = ([0; MAX_PACKED_BYTES], 0);
        let mut length = bins.iter().map(|bin| u64::from(bin.1)).sum::<u64>().encode_var(&mut bytes);
        for &(bin, count) in bins {
            length += (bin - previous).encode_var(&mut bytes[length..]);
            length += count.encode_var(&mut bytes[length..]);
            previous = bin;
        }
        Self(bytes[..length].into())
    }

    fn unpack(&self) -> impl Iterator<Item = (u16, u32)> {
        let (mut rest, mut bin) = (&self.0[..], 0);
        take_integer(&mut rest);
        std::iter::from_fn(move || {
            bin += take_integer(&mut rest)? as u16;
            Some((bin, take_integer(&mut rest)? as u32))
        })
    }

    /// The start of each bin in nanoseconds, with its count. This is also how a file holds it.
    pub fn bins(&self) -> impl Iterator<Item = (u64, u32)> {
        self.unpack().map(|(bin, count)| (Self::start_of(bin) as u64, count))
    }

    pub fn of(samples_ns: impl Iterator<Item = u64>) -> Self {
        let mut bins: Vec<_> = samples_ns.map(|ns| Self::bin_of(ns.max(1))).collect();
        bins.sort_unstable();
        Self::of_sorted(bins.into_iter().map(|bin| (bin, 1)).collect())
    }

    /// A wide distribution loses resolution where it is thin, and keeps it where most samples are.
    fn of_sorted(mut bins: Vec<(u16, u32)>) -> Self {
        bins.dedup_by(|next, kept| {
            let same = next.0 == kept.0;
            kept.1 = kept.1.saturating_add(if same { next.1 } else { 0 });
            same
        });
        let mut reach = 1;
        while bins.len() > MAX_BINS {
            let total: u64 = bins.iter().map(|bin| u64::from(bin.1)).sum();
            join(&mut bins, reach, 3 * total / MAX_BINS as u64 + 1);
            reach = reach.saturating_mul(2);
        }
        Self::pack(&bins)
    }

    pub fn merge(&mut self, other: &Self) {
        let (mut bins, mut rest) = (Vec::with_capacity(2 * MAX_BINS), other.unpack().peekable());
        for bin in self.unpack() {
            bins.extend(std::iter::from_fn(|| rest.next_if(|next| next.0 < bin.0)));
            bins.push(bin);
        }
        bins.extend(rest);
        *self = Self::of_sorted(bins);
    }

    pub fn count(&self) -> f64 {
        take_integer(&mut &self.0[..]).unwrap_or(0) as f64
    }

    /// How many samples are below `ns`, taking those of a bin as evenly spread.
    pub fn below(&self, ns: f64) -> f64 {
        let own = Self::bin_of(ns as u64);
        let share = ((ns - Self::start_of(own)) / (Self::start_of(own + 1) - Self::start_of(own))).clamp(0.0, 1.0);
        let mut below = 0;
        for (bin, count) in self.unpack().take_while(|&(bin, _)| bin <= own) {
            if bin == own {
                return below as f64 + share * f64::from(count);
            }
            below += u64::from(count);
        }
        below as f64
    }

    /// From the starts of bins in nanoseconds with their counts, in any order.
    fn of_counts(counts: impl Iterator<Item = (u64, u32)>) -> Self {
        let mut bins = Vec::with_capacity(MAX_BINS);
        bins.extend(counts.filter(|bin| bin.1 > 0).map(|(ns, count)| (Self::bin_of(ns.max(1)), count)));
        bins.sort_unstable();
        Self::of_sorted(bins)
    }
}

impl Serialize for Histogram {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.bins())
    }
}

struct BinsVisitor;

impl<'de> Visitor<'de> for BinsVisitor {
    type Value = Histogram;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of times with their counts")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut bins: A) -> Result<Histogram, A::Error> {
        let mut error = None;
        let read = std::iter::from_fn(|| bins.next_element().map_err(|own| error = Some(own)).ok()?);
        let histogram = Histogram::of_counts(read);
        error.map_or(Ok(histogram), Err)
    }
}

impl<'de> Deserialize<'de> for Histogram {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_seq(BinsVisitor)
    }
}

/// Joins neighbours up to `reach` bins apart, while that makes no bin heavier than `heaviest`.
fn join(bins: &mut Vec<(u16, u32)>, reach: u32, heaviest: u64) {
    bins.dedup_by(|next, kept| {
        let (gap, both) = (u64::from(next.0 - kept.0), u64::from(next.1) + u64::from(kept.1));
        let joins = gap <= reach.into() && both <= heaviest;
        if joins {
            // Ties go up and down in turn, so that joining shifts nothing on the whole.
            let half = (both - u64::from(kept.0 % 2)) / 2;
            *kept = (kept.0 + ((gap * u64::from(next.1) + half) / both) as u16, kept.1.saturating_add(next.1));
        }
        joins
    });
}

/// Many histograms as one, with no loss of resolution.
pub struct MergedHistogram {
    lowest: u16,
    /// For each bin from the lowest on, the samples up to its end.
    up_to: Vec<u64>,
}

impl MergedHistogram {
    pub fn of<'a>(histograms: impl Iterator<Item = &'a Histogram> + Clone) -> Self {
        let lowest = histograms.clone().filter_map(|it| it.unpack().next()).map(|bin| bin.0).min().unwrap_or(0);
        let mut up_to = Vec::new();
        for histogram in histograms {
            for (bin, count) in histogram.unpack() {
                let index = usize::from(bin - lowest);
                if index >= up_to.len() {
                    up_to.resize(index + 1, 0);
                }
                up_to[index] += u64::from(count);
            }
        }
        (1..up_to.len()).for_each(|index| up_to[index] += up_to[index - 1]);
        Self { lowest, up_to }
    }

    pub fn count(&self) -> f64 {
        self.up_to.last().map_or(0.0, |&count| count as f64)
    }

    /// The start of each bin in nanoseconds, with its count.
    pub fn bins(&self) -> impl Iterator<Item = (u64, u64)> {
        let counts = self.up_to.iter().scan(0, |before, &through| Some(through - std::mem::replace(before, through)));
        (self.lowest..).map(|bin| Histogram::start_of(bin) as u64).zip(counts)
    }

    /// The round trip in nanoseconds that `share` of the samples are below, or NaN if there are none.
    pub fn quantile(&self, share: f64) -> f64 {
        let rank = share.clamp(0.0, 1.0) * self.count();
        let index = self.up_to.partition_point(|&count| (count as f64) < rank);
        let Some(&through) = self.up_to.get(index) else { return f64::NAN };
        let (before, bin) = (index.checked_sub(1).map_or(0, |index| self.up_to[index]), self.lowest + index as u16);
        let [start, end] = [bin, bin + 1].map(Histogram::start_of);
        start + (end - start) * (rank - before as f64) / (through - before) as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wide_distribution_stays_small_and_keeps_its_percentiles() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut draw = || if random.f64() < 0.9 { random.u64(5000..5500) } else { (5e3 / random.f64().powi(2)) as u64 };
        let mut samples: Vec<_> = (0..320_000).map(|_| draw()).collect();
        let parts: Vec<_> = samples.chunks(10_000).map(|part| Histogram::of(part.iter().copied())).collect();
        assert!(parts.iter().all(|part| part.bins().count() <= MAX_BINS && part.count() == 1e4));
        samples.sort_unstable();
        for (share, tolerance) in [(0.5, 0.01), (0.99, 0.1)] {
            let found = MergedHistogram::of(parts.iter()).quantile(share) / samples[(share * 320e3) as usize] as f64;
            assert!((found - 1.0).abs() < tolerance, "{share}: {found}");
        }
    }

    #[test]
    fn a_constant_is_found_within_one_percent_and_survives_a_file() {
        for ns in [100, 4096, 8191, 5_000_000_000] {
            let histogram = Histogram::of([ns; 3].into_iter());
            assert!(
                (MergedHistogram::of([&histogram].into_iter()).quantile(0.5) / ns as f64 - 1.0).abs() < 0.01,
                "{ns}"
            );
            assert_eq!(serde_json::from_value::<Histogram>(serde_json::json!(histogram)).unwrap(), histogram);
        }
    }
}
