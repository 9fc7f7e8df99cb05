//! Reports of made-up runs, whose true numbers are known, read as text and in a real browser.

mod answers;
mod command;
mod controls;
mod escaping;
mod first_screen;
mod headline;
mod made_up;
mod page;
mod random;
mod shapes;
mod sweeps;
mod templates;
mod unchecked;
