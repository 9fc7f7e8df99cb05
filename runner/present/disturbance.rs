//! Words for the discovery that launches side by side disturbed each other.

use crate::base::text::change;
use crate::model::Disturbance;

/// What was seen of the disturbed cell, and what the run did about it.
pub fn describe_disturbance(disturbance: &Disturbance) -> String {
    let at_once = disturbance.at_once;
    let seen = match disturbance.slowdown {
        Some(slowdown) => {
            let slower = change::of(slowdown, "s");
            format!("with {at_once} launches at once it was {slower} than alone")
        }
        None => format!("with {at_once} launches at once it timed out, but not alone"),
    };
    let from_now = match disturbance.max_at_once {
        1 => "each launch that uses the network runs alone".to_owned(),
        max => format!("at most {max} launches use the network at once"),
    };
    format!("{seen}. The disturbed launches are set aside and made again, and {from_now}")
}
