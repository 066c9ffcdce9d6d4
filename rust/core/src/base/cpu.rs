//! What depends on the processor. Kernels are plain loops, compiled once for each instruction set
//! and chosen at run time, so one binary runs everywhere. `vectors` is for those that name their
//! instructions themselves.
#![allow(unsafe_code)]

/// An instruction set that this processor is known to have.
#[derive(Clone, Copy, Debug)]
pub struct Isa {
    #[cfg(target_arch = "x86_64")]
    avx2: bool,
}

impl Isa {
    /// The target's baseline: SSE2 on x86-64, NEON on aarch64.
    pub const PORTABLE: Self = Self {
        #[cfg(target_arch = "x86_64")]
        avx2: false,
    };

    pub fn best() -> Self {
        Self {
            #[cfg(target_arch = "x86_64")]
            avx2: is_x86_feature_detected!("avx2"),
        }
    }

    /// Runs `kernel`. It and what it calls must be `#[inline(always)]` to be compiled for this set.
    #[inline(always)]
    pub fn run<R>(self, kernel: impl FnOnce() -> R) -> R {
        #[cfg(target_arch = "x86_64")]
        if self.avx2 {
            #[target_feature(enable = "avx2")]
            fn with_avx2<R>(kernel: impl FnOnce() -> R) -> R {
                kernel()
            }
            // SAFETY: `avx2` is private, and true only where `best` detected the feature.
            return unsafe { with_avx2(kernel) };
        }
        kernel()
    }
}

/// Starts loading the cache line at `address`, which need not be valid any more.
#[inline(always)]
#[allow(clippy::not_unsafe_ptr_arg_deref)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is in the x86-64 baseline, and a prefetch never faults and changes no memory.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
