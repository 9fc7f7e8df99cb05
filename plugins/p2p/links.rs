//! Disjoint pairs of ranks, each measured by itself: the round trip, and the bandwidth of each direction.
//! A rank's own values are those of what it sent, so no matrix is needed for thousands of ranks.

use std::time::Duration;

use mpitrial::sdk::*;

const ORDER: Param = Param::text(
    c"order",
    c"all ranks, separated by commas, of which each two in a row are a pair; if empty, 0 and 1, 2 and 3, and so on",
    c"",
);

const AT_ONCE: Param = Param::integer(
    c"at_once",
    c"how many pairs are measured at a time, while the others sleep; 0 is all",
    0,
    [0, i32::MAX as i64],
);

const SPAN: Param = Param::duration(
    c"span",
    c"about how long each direction is measured",
    30e-3,
    [1e-4, 60.0],
);

const BANDWIDTH: Metric = Metric::reported(
    c"bandwidth",
    c"B/s",
    Better::Higher,
    Combine::Mean,
    c"a window's bytes over the time until it is acknowledged, in the median window; the mean over senders",
);

const LATENCY: Metric = Metric::reported(
    c"latency",
    c"s",
    Better::Lower,
    Combine::Mean,
    c"half the shortest round trip of 8 bytes; the mean over pairs",
);

const LARGEST_WINDOW: u8 = 64;
const TRIPS: usize = 200;
/// A matrix grows with the square of the ranks.
const MOST_IN_MATRIX: u32 = 256;

pub struct Links {
    peer: u32,
    link: Link,
    leads: bool,
    /// To the leaders of the pairs whose turns come before and after this one's.
    before: Option<Link>,
    after: Option<Link>,
    span: f64,
    buffers: Buffers,
}

fn order(context: &Context) -> Result<Vec<u32>> {
    let (text, all) = (context.text(&ORDER), Vec::from_iter(0..context.ranks()));
    if text.is_empty() {
        return Ok(all);
    }
    let order = Vec::from_iter(
        text.split(',')
            .map(|rank| rank.trim().parse().unwrap_or(u32::MAX)),
    );
    let mut sorted = order.clone();
    sorted.sort_unstable();
    if sorted != all {
        return Err(Error::skip(format!(
            "params.order must name each of the {} ranks once",
            all.len()
        )));
    }
    Ok(order)
}

/// Looks seldom, since the rank may share its CPUs with a pair that is being measured.
fn sleep_until_told(link: Link) {
    while !link.probe() {
        std::thread::sleep(Duration::from_millis(1));
    }
    link.receive(&mut []);
}

impl Kernel for Links {
    const ABOUT: About = About::new(
        c"links",
        c"disjoint pairs of ranks: the latency of each, and its bandwidth in each direction",
        &[BANDWIDTH, LATENCY],
    )
    .timing(Timing::SelfTimed)
    .sizes(c"256KiB")
    .params(&[ORDER, AT_ONCE, SPAN])
    .buffers(BufferSource::Anywhere)
    .min_ranks(2)
    .default_ranks(2);

    fn setup(context: &Context) -> Result<Instance<Self>> {
        if context.size() == 0 {
            return Err(Error::skip("empty messages have no bandwidth"));
        }
        let (order, comm) = (order(context)?, context.comm());
        let pairs = Vec::from_iter(order.chunks_exact(2));
        let Some(place) = pairs.iter().position(|pair| pair.contains(&context.rank())) else {
            return Ok(Instance::idle());
        };
        let leads = pairs[place][0] == context.rank();
        let peer = pairs[place][usize::from(leads)];
        let at_once = Some(context.integer::<usize>(&AT_ONCE))
            .filter(|count| *count > 0)
            .unwrap_or(pairs.len());
        let leader =
            |place: Option<usize>| Some(comm.link(pairs.get(place?).filter(|_| leads)?[0]));
        context.set_leads(leads);
        Ok(Instance::timed(Links {
            peer,
            link: comm.link(peer),
            leads,
            before: leader(place.checked_sub(at_once)),
            after: leader(Some(place + at_once)),
            span: context.real(&SPAN),
            buffers: Buffers::between(context, Cache::Warm, peer, peer)?,
        }))
    }

    /// Word goes down the turns that each may begin, and back up that all have ended.
    fn run(&mut self, context: &Context, _: u64) -> Result {
        if self.leads {
            self.before.into_iter().for_each(sleep_until_told);
            self.link.send(&[]);
            self.send_windows(context);
            self.receive_windows();
            self.ping(context);
            if let Some(after) = self.after {
                after.send(&[]);
                sleep_until_told(after);
            }
            self.before
                .into_iter()
                .chain([self.link])
                .for_each(|link| link.send(&[]));
        } else {
            sleep_until_told(self.link);
            self.receive_windows();
            self.send_windows(context);
            self.echo();
            sleep_until_told(self.link);
        }
        Ok(())
    }

    fn verify(&mut self, _: &Context) -> Result {
        self.buffers.check_and_renew()?;
        Window::new(1).exchange(self.link, self.link, &mut self.buffers);
        self.buffers.check()
    }
}

impl Links {
    /// A count, in a message of 8 bytes. 0 ends a series.
    fn tell(&self, count: u8) {
        self.link.send(&[count; 8]);
    }

    fn listen(&self) -> u8 {
        let mut word = [0; 8];
        self.link.receive(&mut word);
        word[0]
    }

    fn report(&self, context: &Context, metric: &Metric, value: f64) {
        if context.ranks() <= MOST_IN_MATRIX {
            context.report_pair(metric, self.peer, value);
        } else {
            context.report(metric, value);
        }
    }

    /// The window grows until it takes a good part of the span, so that any link takes about as long.
    fn send_windows(&mut self, context: &Context) {
        let (size, span) = (context.size() as f64, self.span);
        let mut speed = |messages: u8| {
            let mut window = Window::new(messages.into());
            self.tell(messages);
            let start = context.now();
            window.send(self.link, &mut self.buffers.outgoing);
            self.link.receive(&mut []);
            f64::from(messages) * size / (context.now() - start)
        };
        // The first may have to make the connection.
        speed(1);
        let mut messages = 1;
        while messages < LARGEST_WINDOW
            && f64::from(messages) * size / speed(messages) < span / 16.0
        {
            messages *= 2;
        }
        let (start, mut speeds) = (context.now(), Vec::new());
        while context.now() - start < if speeds.len() < 3 { 4.0 * span } else { span } {
            speeds.push(speed(messages));
        }
        if speeds.is_empty() {
            speeds.push(speed(messages));
        }
        self.tell(0);
        speeds.sort_by(f64::total_cmp);
        self.report(context, &BANDWIDTH, speeds[speeds.len() / 2]);
    }

    fn receive_windows(&mut self) {
        while let messages @ 1.. = self.listen() {
            Window::new(messages.into()).receive(self.link, &mut self.buffers.incoming);
            self.link.send(&[]);
        }
    }

    fn ping(&self, context: &Context) {
        let (first, mut shortest) = (context.now(), f64::INFINITY);
        for trip in 0..TRIPS {
            let start = context.now();
            if trip >= 3 && start - first > self.span {
                break;
            }
            self.tell(1);
            self.listen();
            shortest = shortest.min(context.now() - start);
        }
        self.tell(0);
        self.report(context, &LATENCY, shortest / 2.0);
    }

    fn echo(&self) {
        while self.listen() != 0 {
            self.tell(1);
        }
    }
}
