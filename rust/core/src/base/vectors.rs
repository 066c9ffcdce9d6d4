//! Operations on 64 bytes at once, in the widest instructions that the processor has.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::lanes;

pub type Bytes64 = [u8; 64];

/// Instructions that this processor is known to have.
#[derive(Clone, Copy, Debug)]
pub struct Vectors(Width);

#[derive(Clone, Copy, Debug)]
enum Width {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

/// A place among the available widths, which only tests and benchmarks set.
static PREFERRED: AtomicUsize = AtomicUsize::new(usize::MAX);

impl Vectors {
    /// From the narrowest to the widest.
    pub fn available() -> Vec<Self> {
        let widths = [
            Some(Width::Portable),
            #[cfg(target_arch = "x86_64")]
            avx2::is_detected().then_some(Width::Avx2),
            #[cfg(target_arch = "x86_64")]
            avx512::is_detected().then_some(Width::Avx512),
        ];
        widths.into_iter().flatten().map(Self).collect()
    }

    pub fn best() -> Self {
        let available = Self::available();
        available[PREFERRED.load(Relaxed).min(available.len() - 1)]
    }

    /// The names of the available widths.
    pub fn names() -> Vec<String> {
        let name = |vectors: &Self| format!("{:?}", vectors.0).to_lowercase();
        Self::available().iter().map(name).collect()
    }

    /// Makes `best` give the width of this name from now on. None if it is not available.
    pub fn prefer(name: &str) -> Option<()> {
        let place = Self::names().iter().position(|known| known == name)?;
        PREFERRED.store(place, Relaxed);
        Some(())
    }

    /// Runs a copy of `kernel` that is compiled for these instructions, in which its argument is a
    /// constant. It and what it calls must be `#[inline(always)]`.
    #[inline(always)]
    pub fn run<R>(self, kernel: impl FnOnce(Self) -> R) -> R {
        match self.0 {
            Width::Portable => kernel(Self(Width::Portable)),
            // SAFETY: here and below, a width is only made where its features were detected.
            #[cfg(target_arch = "x86_64")]
            Width::Avx2 => unsafe { avx2::run(kernel) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Width::Avx512 => unsafe { avx512::run(kernel) },
        }
    }

    /// A bit for each byte from `low` to `high`.
    #[inline(always)]
    pub fn between(self, block: &Bytes64, low: u8, high: u8) -> u64 {
        match self.0 {
            Width::Portable => lanes::mask(block, |bytes| lanes::between(bytes, low, high)),
            // SAFETY: as in `run`.
            #[cfg(target_arch = "x86_64")]
            Width::Avx2 => unsafe { avx2::between(block, low, high) },
            // SAFETY: as in `run`.
            #[cfg(target_arch = "x86_64")]
            Width::Avx512 => unsafe { avx512::between(block, low, high) },
        }
    }

    #[inline(always)]
    pub fn equal(self, block: &Bytes64, byte: u8) -> u64 {
        self.between(block, byte, byte)
    }

    /// Each ASCII byte's entry in `table`, and 0 for the other bytes.
    #[inline(always)]
    pub fn translate(self, block: &Bytes64, table: &[u8; 128]) -> Bytes64 {
        match self.0 {
            Width::Portable => block.map(|byte| table.get(usize::from(byte)).map_or(0, |to| *to)),
            // SAFETY: as in `run`.
            #[cfg(target_arch = "x86_64")]
            Width::Avx2 => unsafe { avx2::translate(block, table) },
            // SAFETY: as in `run`.
            #[cfg(target_arch = "x86_64")]
            Width::Avx512 => unsafe { avx512::translate(block, table) },
        }
    }

    /// Writes the places of the set bits, counted from `base`, and returns their number. The rest
    /// of `out` may change too.
    #[inline(always)]
    pub fn places(self, mut bits: u64, base: u32, out: &mut [u32; 64]) -> usize {
        let count = bits.count_ones() as usize;
        #[cfg(target_arch = "x86_64")]
        if let Width::Avx512 = self.0 {
            // SAFETY: as in `run`.
            unsafe { avx512::places(bits, base, out) };
            return count;
        }
        let mut fill = |part: &mut [u32]| {
            for place in part {
                *place = base.wrapping_add(bits.trailing_zeros());
                bits &= bits.wrapping_sub(1);
            }
        };
        // Writing more than most blocks need costs less than a branch that is hard to predict.
        let (usual, rest) = out.split_at_mut(16);
        fill(usual);
        for (eight, done) in rest
            .as_chunks_mut::<8>()
            .0
            .iter_mut()
            .zip((16..).step_by(8))
        {
            if count <= done {
                break;
            }
            fill(eight);
        }
        count
    }
}

/// Hides where a mask came from. Otherwise LLVM would do its arithmetic on vectors of booleans,
/// which takes up to three times as long.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn opaque(mut mask: u64) -> u64 {
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) mask, options(pure, nomem, nostack, preserves_flags));
    }
    mask
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::{Bytes64, Vectors, Width};

    pub fn is_detected() -> bool {
        is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("popcnt")
    }

    #[target_feature(enable = "avx2,bmi1,popcnt")]
    pub fn run<R>(kernel: impl FnOnce(Vectors) -> R) -> R {
        kernel(Vectors(Width::Avx2))
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn between(block: &Bytes64, low: u8, high: u8) -> u64 {
        let mut mask = 0;
        for (half, shift) in cast::<_, [__m256i; 2]>(*block).into_iter().zip([0, 32]) {
            let above = _mm256_sub_epi8(half, _mm256_set1_epi8(low as i8));
            let capped = _mm256_min_epu8(above, _mm256_set1_epi8((high - low) as i8));
            let found = _mm256_movemask_epi8(_mm256_cmpeq_epi8(above, capped));
            mask |= u64::from(found as u32) << shift;
        }
        super::opaque(mask)
    }

    #[inline]
    #[target_feature(enable = "avx2")]
    pub fn translate(block: &Bytes64, table: &[u8; 128]) -> Bytes64 {
        let mut halves = cast::<_, [__m256i; 2]>(*block);
        for half in &mut halves {
            let (mut rest, mut found) = (*half, _mm256_setzero_si256());
            for row in table.as_chunks::<16>().0 {
                // A shuffle gives 0 for an index with its top bit set, as all but this row's get.
                let index = _mm256_adds_epu8(rest, _mm256_set1_epi8(0x70));
                let row = _mm256_broadcastsi128_si256(cast(*row));
                found = _mm256_or_si256(found, _mm256_shuffle_epi8(row, index));
                rest = _mm256_sub_epi8(rest, _mm256_set1_epi8(16));
            }
            *half = found;
        }
        cast(halves)
    }
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    use super::{Bytes64, Vectors, Width};

    /// The processors that slow down for these registers have no VBMI2.
    pub fn is_detected() -> bool {
        super::avx2::is_detected()
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vbmi")
            && is_x86_feature_detected!("avx512vbmi2")
    }

    #[target_feature(enable = "avx512bw,avx512vbmi,avx512vbmi2,bmi1,popcnt")]
    pub fn run<R>(kernel: impl FnOnce(Vectors) -> R) -> R {
        kernel(Vectors(Width::Avx512))
    }

    #[inline]
    #[target_feature(enable = "avx512bw")]
    pub fn between(block: &Bytes64, low: u8, high: u8) -> u64 {
        let above = _mm512_sub_epi8(cast(*block), _mm512_set1_epi8(low as i8));
        super::opaque(_mm512_cmple_epu8_mask(
            above,
            _mm512_set1_epi8((high - low) as i8),
        ))
    }

    #[inline]
    #[target_feature(enable = "avx512bw,avx512vbmi")]
    pub fn translate(block: &Bytes64, table: &[u8; 128]) -> Bytes64 {
        let (bytes, [low, high]) = (cast(*block), cast::<_, [__m512i; 2]>(*table));
        let ascii = !_mm512_movepi8_mask(bytes);
        cast(_mm512_maskz_permutex2var_epi8(ascii, low, bytes, high))
    }

    #[inline]
    #[target_feature(enable = "avx512bw,avx512vbmi2")]
    pub fn places(bits: u64, base: u32, out: &mut [u32; 64]) {
        let all: Bytes64 = std::array::from_fn(|place| place as u8);
        let chosen: [__m128i; 4] = cast(_mm512_maskz_compress_epi8(bits, cast(all)));
        let base = _mm512_set1_epi32(base as i32);
        for (index, out) in out.as_chunks_mut::<16>().0.iter_mut().enumerate() {
            if index == 2 && bits.count_ones() <= 32 {
                break;
            }
            *out = cast(_mm512_add_epi32(_mm512_cvtepu8_epi32(chosen[index]), base));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_width_agrees_with_plain_loops() {
        let mut random = fastrand::Rng::with_seed(1);
        for vectors in Vectors::available().repeat(500) {
            let block: Bytes64 = std::array::from_fn(|_| random.u8(..));
            let table: [u8; 128] = std::array::from_fn(|_| random.u8(..));
            let low = random.u8(..);
            let high = random.u8(low..);
            let mut places = [0; 64];
            let count = vectors.places(vectors.between(&block, low, high), 128, &mut places);
            let expected =
                (128..192).filter(|at| (low..=high).contains(&block[*at as usize - 128]));
            assert_eq!(places[..count], Vec::from_iter(expected), "{vectors:?}");
            let expected = block.map(|byte| if byte < 128 { table[byte as usize] } else { 0 });
            assert_eq!(vectors.translate(&block, &table), expected, "{vectors:?}");
        }
    }
}
