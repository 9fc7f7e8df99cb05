//! Masking output that is written piece by piece.

use std::io::{self, Write};

use super::mask_output;

/// How much is gathered before it is masked and passed on.
const BUFFER_BYTES: usize = 1 << 16;

/// A buffer that masks whole lines, so that a secret is seen even if it is written in pieces. It must be flushed.
pub struct MaskingWriter<W> {
    inner: W,
    pending: Vec<u8>,
}

impl<W: Write> MaskingWriter<W> {
    pub fn new(inner: W) -> MaskingWriter<W> {
        MaskingWriter {
            inner,
            pending: Vec::new(),
        }
    }

    /// Masks the first `length` pending bytes, and writes them to the inner writer.
    fn pass_on(&mut self, length: usize) -> io::Result<()> {
        let masked = mask_output(&self.pending[..length]);
        self.inner.write_all(&masked)?;
        self.pending.drain(..length);
        Ok(())
    }
}

impl<W: Write> Write for MaskingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let before = self.pending.len();
        self.pending.extend_from_slice(bytes);
        if self.pending.len() >= BUFFER_BYTES
            && let Some(newline) = bytes.iter().rposition(|byte| *byte == b'\n')
        {
            self.pass_on(before + newline + 1)?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.pass_on(self.pending.len())?;
        self.inner.flush()
    }
}
