//! Host memory that a NIC, a GPU or another process may touch at any time.
#![allow(unsafe_code)]

use std::any::Any;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, Ordering};

use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, fcntl_get_seals, fstat, ftruncate, memfd_create};
use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};

use crate::base::error::{ErrorKind, Fault, Result};

/// The name of every shared file, by which an emulated peer recognises one.
pub(crate) const SHARED_FILE_NAME: &str = "rdmapulse-emulated";
const WORD: usize = size_of::<u64>();
const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// Keeps something alive without saying what.
pub type Owner = Arc<dyn Any + Send + Sync>;

/// A range of mapped memory that keeps its owner alive. Accessors panic outside the range.
#[derive(Clone)]
pub struct Span {
    address: usize,
    len: usize,
    owner: Owner,
}

/// Marks a `repr(C)` type that has no invalid bit patterns.
///
/// # Safety
/// Every initialised sequence of bytes of the type's size must be a value of the type.
pub(crate) unsafe trait Plain: Copy {}

struct Mapping {
    address: usize,
    len: usize,
    file: Option<OwnedFd>,
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this range came from mmap, and the last span into it is gone.
        let _ = unsafe { munmap(self.address as *mut _, self.len) };
    }
}

fn allocation_failed(error: rustix::io::Errno) -> Fault {
    ErrorKind::Device.because(format!("cannot map a buffer: {error}"))
}

impl Span {
    /// Zeroed, page-aligned memory of this process.
    pub fn private(len: usize) -> Result<Self> {
        let flags = MapFlags::PRIVATE | MapFlags::POPULATE;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let address = unsafe { mmap_anonymous(std::ptr::null_mut(), len, READ_WRITE, flags) };
        Ok(Self::owning(Mapping { address: address.map_err(allocation_failed)? as usize, len, file: None }))
    }

    /// Zeroed, page-aligned memory that another process can map from [`Span::file`].
    pub(crate) fn shared(len: usize) -> Result<Self> {
        let create = || {
            let file = memfd_create(SHARED_FILE_NAME, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
            ftruncate(&file, len as u64)?;
            fcntl_add_seals(&file, SealFlags::SHRINK)?;
            Ok(file)
        };
        let file = create().map_err(allocation_failed)?;
        let mut mapping = Self::map_file(&file)?;
        mapping.file = Some(file);
        Ok(Self::owning(mapping))
    }

    /// Maps the whole of a file that [`Span::shared`] made.
    pub(crate) fn of_file(file: impl AsFd) -> Result<Self> {
        Self::map_file(file).map(Self::owning)
    }

    fn map_file(file: impl AsFd) -> Result<Mapping> {
        // A file that shrinks under its mapping would end the process at the next access.
        if !fcntl_get_seals(&file).is_ok_and(|seals| seals.contains(SealFlags::SHRINK)) {
            return Err(ErrorKind::Device.because("cannot map a buffer whose file may shrink"));
        }
        let len = fstat(&file).map_err(allocation_failed)?.st_size as usize;
        let flags = MapFlags::SHARED | MapFlags::POPULATE;
        // SAFETY: the kernel chooses the address, and the file is sealed against shrinking.
        let address = unsafe { mmap(std::ptr::null_mut(), len, READ_WRITE, flags, &file, 0) };
        Ok(Mapping { address: address.map_err(allocation_failed)? as usize, len, file: None })
    }

    fn owning(mapping: Mapping) -> Self {
        Self { address: mapping.address, len: mapping.len, owner: Arc::new(mapping) }
    }

    /// Memory that a driver mapped.
    ///
    /// # Safety
    /// The range must stay mapped for as long as `owner` lives.
    pub(crate) unsafe fn foreign(address: usize, len: usize, owner: Owner) -> Self {
        Self { address, len, owner }
    }

    /// The file behind a span made by [`Span::shared`].
    pub(crate) fn file(&self) -> Option<&OwnedFd> {
        self.owner.downcast_ref::<Mapping>().filter(|mapping| mapping.len == self.len)?.file.as_ref()
    }

    /// The same memory, keeping `also` alive too.
    pub(crate) fn holding(&self, also: Owner) -> Self {
        Self { owner: Arc::new((self.owner.clone(), also)), ..*self }
    }

    /// The span's start in this process's address space.
    pub fn address(&self) -> u64 {
        self.address as u64
    }

    pub fn size(&self) -> usize {
        self.len
    }

    /// Copies `contents` to the start of the span, and returns the span.
    pub fn filled(self, contents: &[u8]) -> Self {
        self.place(0, contents);
        self
    }

    /// One span over this and `other`, if no page lies between them.
    pub fn joined(&self, other: &Self) -> Option<Self> {
        let (low, high) = if self.address <= other.address { (self, other) } else { (other, self) };
        let page = rustix::param::page_size();
        let len = low.len.max(high.address + high.len - low.address);
        (high.address / page <= (low.address + low.len - 1) / page + 1).then(|| Self {
            address: low.address,
            len,
            owner: Arc::new((low.clone(), high.clone())),
        })
    }

    pub fn slice(&self, offset: usize, len: usize) -> Self {
        Self { address: self.pointer(offset, len) as usize, len, owner: self.owner.clone() }
    }

    #[inline]
    fn pointer(&self, offset: usize, len: usize) -> *mut u8 {
        assert!(offset <= self.len && len <= self.len - offset, "outside the span");
        (self.address + offset) as *mut u8
    }

    #[inline]
    fn aligned<T>(&self, offset: usize) -> *mut T {
        let pointer = self.pointer(offset, size_of::<T>()).cast::<T>();
        assert!(pointer.is_aligned(), "misaligned");
        pointer
    }

    /// The byte at `offset`.
    #[inline]
    pub fn u8(&self, offset: usize) -> &AtomicU8 {
        // SAFETY: in range, and mapped while `self` is borrowed.
        unsafe { AtomicU8::from_ptr(self.aligned(offset)) }
    }

    /// The aligned 32-bit word at `offset`.
    #[inline]
    pub fn u32(&self, offset: usize) -> &AtomicU32 {
        // SAFETY: in range, aligned, and mapped while `self` is borrowed.
        unsafe { AtomicU32::from_ptr(self.aligned(offset)) }
    }

    /// The aligned 64-bit word at `offset`.
    #[inline]
    pub fn u64(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: in range, aligned, and mapped while `self` is borrowed.
        unsafe { AtomicU64::from_ptr(self.aligned(offset)) }
    }

    /// How many of `len` bytes at `offset` come before the first aligned word.
    #[inline]
    fn unaligned_head(&self, offset: usize, len: usize) -> usize {
        self.pointer(offset, len).align_offset(WORD).min(len)
    }

    /// The `count` aligned words at `offset`.
    #[inline]
    fn words(&self, offset: usize, count: usize) -> &[AtomicU64] {
        if count == 0 {
            return &[];
        }
        let start = self.pointer(offset, count * WORD).cast::<AtomicU64>();
        assert!(start.is_aligned(), "misaligned");
        // SAFETY: in range, aligned, and mapped while `self` is borrowed.
        unsafe { std::slice::from_raw_parts(start, count) }
    }

    /// Copies bytes out. Those that are being written meanwhile come out either old or new.
    #[inline]
    pub fn read_bytes(&self, offset: usize, into: &mut [u8]) {
        let (head, rest) = into.split_at_mut(self.unaligned_head(offset, into.len()));
        let (words, tail) = rest.as_chunks_mut::<WORD>();
        let words_at = offset + head.len();
        let tail_at = words_at + words.len() * WORD;
        for (from, word) in self.words(words_at, words.len()).iter().zip(words) {
            *word = from.load(Ordering::Relaxed).to_ne_bytes();
        }
        for (at, byte) in (offset..).zip(head).chain((tail_at..).zip(tail)) {
            *byte = self.u8(at).load(Ordering::Relaxed);
        }
    }

    /// Copies bytes in as a NIC places a packet: in order, so that the last become visible last.
    #[inline]
    pub fn place(&self, offset: usize, bytes: &[u8]) {
        let (head, rest) = bytes.split_at(self.unaligned_head(offset, bytes.len()));
        let (words, tail) = rest.as_chunks::<WORD>();
        let words_at = offset + head.len();
        for (at, &byte) in (offset..).zip(head) {
            self.u8(at).store(byte, Ordering::Release);
        }
        for (to, word) in self.words(words_at, words.len()).iter().zip(words) {
            to.store(u64::from_ne_bytes(*word), Ordering::Release);
        }
        for (at, &byte) in (words_at + words.len() * WORD..).zip(tail) {
            self.u8(at).store(byte, Ordering::Release);
        }
    }

    pub(crate) fn read<T: Plain>(&self, offset: usize) -> T {
        // SAFETY: in range and aligned, and any bytes are a `T`.
        unsafe { self.aligned::<T>(offset).read_volatile() }
    }

    pub(crate) fn write<T: Plain>(&self, offset: usize, value: T) {
        // SAFETY: in range and aligned; no Rust reference points into a span but to atomics.
        unsafe { self.aligned::<T>(offset).write_volatile(value) }
    }
}

/// Completes earlier stores, to devices too, and flushes write-combining buffers.
#[inline]
pub(crate) fn device_fence() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a barrier has no operands.
    unsafe {
        std::arch::asm!("sfence", options(nostack, preserves_flags));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: a barrier has no operands.
    unsafe {
        std::arch::asm!("dsb st", options(nostack, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    std::sync::atomic::fence(Ordering::SeqCst);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_are_copied_whole_at_any_alignment_and_touch_no_others() {
        for (offset, len) in (0..9).flat_map(|offset| (0..26).map(move |len| (offset, len))) {
            let span = Span::private(64).unwrap();
            let bytes = Vec::from_iter(1..=len as u8);
            span.place(offset, &bytes);
            let (mut part, mut whole) = (vec![0; len], [9; 64]);
            span.read_bytes(offset, &mut part);
            span.read_bytes(0, &mut whole);
            assert_eq!(part, bytes);
            assert_eq!(whole[..], [vec![0; offset], bytes, vec![0; 64 - offset - len]].concat());
        }
    }

    #[test]
    fn only_a_file_that_cannot_shrink_is_mapped() {
        let unsealed = memfd_create(SHARED_FILE_NAME, MemfdFlags::ALLOW_SEALING).unwrap();
        ftruncate(&unsealed, 4096).unwrap();
        assert!(Span::of_file(&unsealed).is_err());
        assert_eq!(Span::of_file(Span::shared(4096).unwrap().file().unwrap()).unwrap().size(), 4096);
    }
}
