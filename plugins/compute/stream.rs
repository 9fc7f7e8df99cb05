//! The kernel `stream`, which measures memory bandwidth with the four loops of STREAM and its way
//! of counting bytes.

use std::hint::black_box;

use mpitrial::sdk::*;

const OPERATION: Param = Param::choice(
    c"operation",
    c"a = b, a = 3 b, a = b + c, or a = b + 3 c, over arrays of doubles that each have the size",
    c"triad",
    c"copy|scale|add|triad",
);

#[derive(Clone, Copy)]
enum Loop {
    Copy,
    Scale,
    Add,
    Triad,
}

pub struct Stream {
    operation: Loop,
    a: Memory,
    b: Memory,
    /// This array is empty if the operation does not read it.
    c: Memory,
}

/// Allocates `length` doubles, and sets each to `element(index)`.
fn array(context: &Context, length: usize, element: impl Fn(usize) -> f64) -> Result<Memory> {
    let mut memory = Memory::new(context, 8 * length)?;
    for (index, slot) in memory.doubles().iter_mut().enumerate() {
        *slot = element(index);
    }
    Ok(memory)
}

/// The elements of `b` and `c` at an index. They are whole numbers, so that every result is exact.
fn inputs(index: usize) -> (f64, f64) {
    let b = 1 + index % 1024;
    let c = 2 + index / 1024 % 1024;
    (b as f64, c as f64)
}

impl Kernel for Stream {
    const ABOUT: About = About::new(
        c"stream",
        c"every thread runs through arrays of its own, without MPI",
        &[
            Metric::bandwidth(
                c"the bytes that all threads' loops read and write, over the slowest thread's time",
            ),
            Metric::time(c"the slowest thread's time for one pass"),
        ],
    )
    .sizes(c"64MiB")
    .params(&[OPERATION])
    .traffic(Traffic::None)
    .buffers(BufferSource::Addressable)
    .threaded(ThreadLevel::Funneled);

    fn setup(context: &Context) -> Result<Instance<Self>> {
        let (operation, arrays) = match context.text(&OPERATION) {
            "copy" => (Loop::Copy, 2),
            "scale" => (Loop::Scale, 2),
            "add" => (Loop::Add, 3),
            _ => (Loop::Triad, 3),
        };
        if context.size() == 0 {
            return Err(Error::skip("an array needs at least one element"));
        }
        context.needs_memory(context.size().saturating_mul(arrays as u64))?;
        let length = usize::try_from(context.size().div_ceil(8))?;
        let a = array(context, length, |_| -1.0)?;
        let b = array(context, length, |index| inputs(index).0)?;
        let c_length = if arrays == 3 { length } else { 0 };
        let c = array(context, c_length, |index| inputs(index).1)?;
        Ok(Instance::timed(Stream { operation, a, b, c }).bytes(arrays * 8 * length))
    }

    fn run(&mut self, _: &Context, iterations: u64) -> Result {
        for _ in 0..iterations {
            // Without `black_box`, the compiler would see that every pass but the last is wasted.
            let (a, b, c) = black_box((self.a.doubles(), &*self.b.doubles(), &*self.c.doubles()));
            match self.operation {
                Loop::Copy => a.copy_from_slice(b),
                Loop::Scale => a.iter_mut().zip(b).for_each(|(a, b)| *a = 3.0 * b),
                Loop::Add => a
                    .iter_mut()
                    .zip(b)
                    .zip(c)
                    .for_each(|((a, b), c)| *a = b + c),
                Loop::Triad => a
                    .iter_mut()
                    .zip(b)
                    .zip(c)
                    .for_each(|((a, b), c)| *a = b + 3.0 * c),
            }
        }
        Ok(())
    }

    fn verify(&mut self, _: &Context) -> Result {
        for (index, &found) in self.a.doubles().iter().enumerate() {
            let (b, c) = inputs(index);
            let a = match self.operation {
                Loop::Copy => b,
                Loop::Scale => 3.0 * b,
                Loop::Add => b + c,
                Loop::Triad => b + 3.0 * c,
            };
            if found != a
                || self.b.doubles()[index] != b
                || self.c.doubles().get(index).is_some_and(|&found| found != c)
            {
                return Err(Error::failed(format!(
                    "wrong data: element {index} of an array"
                )));
            }
        }
        Ok(())
    }
}
