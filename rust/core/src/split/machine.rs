//! A table that turns bytes into bytes, with one state. It runs in either direction.

/// States are the offsets of their rows.
const STATES: usize = 1 << 16;
/// A look-up waits for the one before it, so this many stretches of the input run side by side.
const LANES: usize = 4;

#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(C, align(4))]
struct Transition {
    state: u16,
    output: u8,
}

/// So large that no index needs a check. Pages beyond the rows are never touched.
pub struct Machine(Box<[Transition; STATES + 256]>);

impl Machine {
    /// `rows` has the next row and the output for each input. The first row is state 0.
    pub fn new(rows: &[Vec<(usize, u8)>]) -> Option<Self> {
        let width = rows[0].len();
        if width > 256 || rows.len() * width > STATES {
            return None;
        }
        let mut table: Box<[Transition; STATES + 256]> = bytemuck::zeroed_box();
        for (transition, &(row, output)) in table.iter_mut().zip(rows.iter().flatten()) {
            let state = (row * width) as u16;
            *transition = Transition { state, output };
        }
        Some(Self(table))
    }

    #[inline(always)]
    fn step(&self, state: &mut u16, input: u8) -> u8 {
        let transition = &self.0[usize::from(*state) + usize::from(input)];
        *state = transition.state;
        transition.output
    }

    /// Returns the last state. The length of `input` is a multiple of four.
    #[inline(never)]
    pub fn run<const BACKWARD: bool>(&self, state: u16, input: &[u8], output: &mut [u8]) -> u16 {
        let length = input.len() / LANES;
        let place = |count: usize, index: usize| if BACKWARD { count - 1 - index } else { index };
        let mut lanes = input
            .chunks_exact(length)
            .zip(output.chunks_exact_mut(length));
        let mut lanes: [_; LANES] = std::array::from_fn(|_| {
            let (input, output) = lanes.next().expect("the input has this many lanes");
            (&input[..length], &mut output[..length])
        });

        // Every lane but the first has to guess the state in which it starts.
        let guess = state;
        let mut ends = [guess; LANES];
        for index in 0..length {
            let at = place(length, index);
            for ((input, output), state) in lanes.iter_mut().zip(&mut ends) {
                output[at] = self.step(state, input[at]);
            }
        }

        // A wrong guess mostly meets the true state within a word, and is right from there on.
        let mut state = state;
        for lane in (0..LANES).map(|index| place(LANES, index)) {
            let ((input, output), mut guessed) = (&mut lanes[lane], guess);
            for at in (0..length).map(|index| place(length, index)) {
                if guessed == state {
                    break;
                }
                self.step(&mut guessed, input[at]);
                output[at] = self.step(&mut state, input[at]);
            }
            if guessed == state {
                state = ends[lane];
            }
        }
        state
    }
}
