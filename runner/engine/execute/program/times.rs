//! Works out the times of one launch of a program, from the launcher's run and the records of the
//! preloaded library.

use std::collections::BTreeMap;

use crate::engine::execute::Transcript;
use crate::model::ProgramTime;
use crate::model::protocol::Record;

/// The launch's times in seconds. There is only `wall` unless both the start and the end of MPI
/// were observed.
pub fn of(transcript: &Transcript) -> BTreeMap<ProgramTime, f64> {
    let mut wall = transcript.seconds;
    let mut starts = 0;
    let mut ends = Vec::new();
    for record in &transcript.records {
        match *record {
            Record::Overhead { seconds } => wall -= seconds,
            Record::Started { .. } => starts += 1,
            Record::Elapsed { seconds, waited } => ends.push((seconds, waited)),
            _ => {}
        }
    }
    let mut times = BTreeMap::from([(ProgramTime::Wall, wall)]);
    // A wrapper may run several MPI programs, of which none alone is the launch's work.
    if starts == 1
        && let [(elapsed, waited)] = ends[..]
        && let Some(started) = transcript.started_after
    {
        let outside = (wall - elapsed).max(0.0);
        // A launcher that holds output back makes the start seem later than it was.
        let startup = (started + waited).min(outside);
        times.insert(ProgramTime::Elapsed, elapsed);
        times.insert(ProgramTime::Startup, startup);
        times.insert(ProgramTime::Shutdown, outside - startup);
    }
    times
}
