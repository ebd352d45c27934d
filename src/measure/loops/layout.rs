//! Version 1 of a ring's bytes, as `include/rdmapulse.h` writes them. It is a stored format: programs that were
//! built with that header must be read by every later release.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::base::clock::nanos;

pub const HEADER_BYTES: usize = 256;
pub const SAMPLE_BYTES: usize = 16;
/// Where the count of recorded cycles is.
pub const RECORDED_AT: u64 = 128;
/// Where a thread notes that another records into its ring too.
pub const TWO_WRITERS_AT: u64 = 136;
/// The round trip of a cycle whose reply never came.
pub const NO_REPLY: u32 = u32::MAX;
/// The round trip of a cycle that took this long or longer.
pub const LONGEST_NS: u32 = NO_REPLY - 1;
const MAGIC: &[u8; 12] = b"rdmapulse\0\0\0";
const VERSION: u32 = 1;
const CAPACITIES: RangeInclusive<u64> = 1 << 10..=1 << 24;
const PERIODS: RangeInclusive<Duration> = Duration::from_nanos(100)..=Duration::from_secs(3600);
pub const MAX_DEADLINE: Duration = Duration::from_secs(4);

/// Refuses what the header would refuse as a loop's name.
pub fn check_name(name: &str) -> Result<(), String> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    let fits = is_plain && (1..=64).contains(&name.len()) && !name.starts_with('.');
    let rule = "a loop's name is 1 to 64 letters, digits, dashes, underscores and dots, and does not start with a dot";
    fits.then_some(()).ok_or_else(|| rule.into())
}

/// What a program says of its loop when it opens the ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// How many samples the ring holds.
    pub capacity: u64,
    pub period: Option<Duration>,
    pub deadline: Option<Duration>,
    /// In nanoseconds since the Unix epoch.
    pub opened_ns: u64,
    pub gpu_uuid: Option<[u8; 16]>,
    /// The device and inode of the control socket, if the program is an MPS client.
    pub mps_control: Option<[u64; 2]>,
}

fn field<const N: usize>(bytes: &[u8], at: usize) -> [u8; N] {
    bytes[at..at + N].try_into().expect("the range has N bytes")
}

impl Header {
    pub fn decode(bytes: &[u8; HEADER_BYTES]) -> Result<Self, String> {
        let number = |at| u64::from_le_bytes(field(bytes, at));
        let duration = |at| Some(Duration::from_nanos(number(at))).filter(|it| !it.is_zero());
        let (version, capacity, period, deadline) =
            (u32::from_le_bytes(field(bytes, 12)), number(16), duration(24), duration(32));
        Err(match () {
            () if !bytes.starts_with(MAGIC) => "it is not a ring of rdmapulse.h; remove it".into(),
            () if version != VERSION => {
                format!("it has version {version} of the layout, and this release reads {VERSION}; upgrade rdmapulse")
            }
            () if !capacity.is_power_of_two()
                || !CAPACITIES.contains(&capacity)
                || period.is_some_and(|it| !PERIODS.contains(&it))
                || deadline.is_some_and(|it| it > MAX_DEADLINE) =>
            {
                "its header is damaged; restart the loop's program".into()
            }
            () => {
                let gpu_uuid = Some(field(bytes, 48)).filter(|uuid| *uuid != [0; 16]);
                let mps_control = Some([number(64), number(72)]).filter(|id| *id != [0; 2]);
                return Ok(Self { capacity, period, deadline, opened_ns: number(40), gpu_uuid, mps_control });
            }
        })
    }

    pub fn encode(&self) -> Vec<u8> {
        let [period_ns, deadline_ns] = [self.period, self.deadline].map(|it| it.map_or(0, nanos));
        let mut bytes = [&MAGIC[..], &VERSION.to_le_bytes()].concat();
        bytes.extend([self.capacity, period_ns, deadline_ns, self.opened_ns].into_iter().flat_map(u64::to_le_bytes));
        bytes.extend(self.gpu_uuid.unwrap_or_default());
        bytes.extend(self.mps_control.unwrap_or_default().into_iter().flat_map(u64::to_le_bytes));
        bytes.resize(HEADER_BYTES, 0);
        bytes
    }

    /// Where the sample of the cycle with this number is.
    pub fn offset_of(&self, number: u64) -> u64 {
        HEADER_BYTES as u64 + number % self.capacity * SAMPLE_BYTES as u64
    }

    pub fn file_bytes(&self) -> u64 {
        HEADER_BYTES as u64 + self.capacity * SAMPLE_BYTES as u64
    }
}

/// One cycle as the loop recorded it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cycle {
    /// How many were recorded before it.
    pub number: u64,
    /// On the loop's own clock.
    pub start_ns: u64,
    pub round_trip_ns: u32,
}

impl Cycle {
    /// Each factor is odd, so a change in any one term changes the sum.
    fn check(&self) -> u32 {
        let terms = [
            (self.number as u32).wrapping_add(1),
            self.start_ns as u32,
            (self.start_ns >> 32) as u32,
            self.round_trip_ns,
        ];
        let factors = [0x9e37_79b1_u32, 0x85eb_ca6b, 0xc2b2_ae35, 0x27d4_eb2f];
        terms.into_iter().zip(factors).fold(0, |sum, (term, factor)| sum.wrapping_add(term.wrapping_mul(factor)))
    }

    /// The cycle with this number, unless the bytes are torn or are those of another.
    pub fn decode(number: u64, bytes: &[u8; SAMPLE_BYTES]) -> Option<Self> {
        let (start_ns, round_trip_ns) = (u64::from_le_bytes(field(bytes, 0)), u32::from_le_bytes(field(bytes, 8)));
        Some(Self { number, start_ns, round_trip_ns }).filter(|it| it.check() == u32::from_le_bytes(field(bytes, 12)))
    }

    /// Whether these are the bytes of the cycle with this number, and it ended before it began. Its check is inverted then.
    pub fn is_backwards(number: u64, bytes: &[u8; SAMPLE_BYTES]) -> bool {
        let mut inverted = *bytes;
        inverted[12..].copy_from_slice(&(!u32::from_le_bytes(field(bytes, 12))).to_le_bytes());
        Self::decode(number, &inverted).is_some()
    }

    pub fn encode(&self) -> Vec<u8> {
        [&self.start_ns.to_le_bytes()[..], &self.round_trip_ns.to_le_bytes(), &self.check().to_le_bytes()].concat()
    }
}
