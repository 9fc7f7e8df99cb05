//! A rank's threads. Thread 0 is the one that started MPI and gives the orders; the others sleep
//! whenever they have none.

use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::hand::{Gate, Hand};
use crate::model::Scheduler;
use crate::sdk::abi::Context;
use crate::system;
use crate::worker::output::{OrFail, fail};
use crate::worker::plugin::Kernel;

/// As much as the first thread usually has, so that a kernel fits on either.
const STACK_BYTES: usize = 8 << 20;

#[derive(Clone, Copy)]
enum Order {
    Do(fn(&mut Hand)),
    Setup { size: u64, work: u64 },
    Sample { iterations: u64, afresh: bool, crowded: bool },
}

/// What a thread needs to start.
pub struct Post {
    pub context: Context,
    pub cpu: Option<u32>,
    pub scheduler: Scheduler,
}

// SAFETY: the context's pointers lead to constants and to a slot that is never freed.
unsafe impl Send for Post {}

struct Helper {
    orders: SyncSender<Order>,
    done: Receiver<()>,
}

pub struct Crew {
    hands: Vec<Arc<Mutex<Hand>>>,
    /// For the threads from 1 up.
    helpers: Vec<Helper>,
    gate: Arc<Gate>,
}

fn lock(hand: &Mutex<Hand>) -> MutexGuard<'_, Hand> {
    hand.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes the calling thread a measuring one. An error is a reason to skip.
fn take_post(kernel: &'static Kernel, post: Post) -> Result<Arc<Mutex<Hand>>, String> {
    if let Some(cpu) = post.cpu {
        system::bind(&[cpu])?;
    }
    system::set_policy(post.scheduler)?;
    let mut hand = Hand::new(kernel, post.context);
    hand.watch.expect(post.cpu, post.scheduler);
    Ok(Arc::new(Mutex::new(hand)))
}

fn obey(hand: &mut Hand, order: Order, gate: &Gate) {
    match order {
        Order::Do(task) => task(hand),
        Order::Setup { size, work } => hand.setup(size, work),
        Order::Sample { iterations, afresh, crowded } => {
            hand.reset(afresh);
            hand.run(iterations, crowded, || gate.pass(crowded));
        }
    }
}

impl Crew {
    /// An error is a reason to skip.
    pub fn start(kernel: &'static Kernel, mut posts: Vec<Post>) -> Result<Crew, String> {
        let mut crew = Crew { hands: Vec::new(), helpers: Vec::new(), gate: Arc::default() };
        // The others first, since a new thread inherits the binding and the policy of this one.
        let first = posts.remove(0);
        for post in posts {
            let ((orders, inbox), (outbox, done), (hello, started)) =
                (sync_channel(1), sync_channel(1), sync_channel(1));
            let gate = Arc::clone(&crew.gate);
            let work = move || {
                let hand = take_post(kernel, post);
                let _ = hello.send(hand.clone());
                let Ok(hand) = hand else { return };
                for order in inbox {
                    obey(&mut lock(&hand), order, &gate);
                    let _ = outbox.send(());
                }
            };
            let spawned = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(work);
            spawned.map_err(|error| format!("cannot start another thread: {error}"))?;
            crew.hands.push(started.recv().map_err(|_| "a thread ended as it started".to_owned()).or_fail()?);
            crew.helpers.push(Helper { orders, done });
        }
        crew.hands.insert(0, take_post(kernel, first)?);
        Ok(crew)
    }

    pub fn threads(&self) -> usize {
        self.hands.len()
    }

    /// For reading what the thread has left there.
    pub fn hand(&self, thread: usize) -> MutexGuard<'_, Hand> {
        lock(&self.hands[thread])
    }

    /// Has these threads obey at once, while thread 0 does `own` whether it is among them or not.
    fn together(&self, threads: &[usize], order: Order, own: impl FnOnce()) {
        let helpers = || threads.iter().filter_map(|thread| self.helpers.get(thread.checked_sub(1)?));
        let sent = helpers().all(|helper| helper.orders.send(order).is_ok());
        own();
        if !(sent && helpers().all(|helper| helper.done.recv().is_ok())) {
            fail("a measuring thread has ended".to_owned());
        }
    }

    fn order(&self, threads: &[usize], order: Order) {
        self.together(threads, order, || {
            if threads.contains(&0) {
                obey(&mut self.hand(0), order, &self.gate);
            }
        });
    }

    pub fn on(&self, threads: &[usize], task: fn(&mut Hand)) {
        self.order(threads, Order::Do(task));
    }

    pub fn on_all(&self, task: fn(&mut Hand)) {
        self.on(&Vec::from_iter(0..self.threads()), task);
    }

    pub fn setup(&self, thread: usize, size: u64, work: u64) {
        self.order(&[thread], Order::Setup { size, work });
    }

    /// One sample on these threads. When they are ready, `synchronise` waits for the other ranks and
    /// says when to start.
    pub fn sample(
        &self,
        threads: &[usize],
        iterations: u64,
        afresh: bool,
        crowded: bool,
        synchronise: impl FnOnce() -> u64,
    ) {
        let takes_part = threads.contains(&0);
        let start = || {
            self.gate.await_threads(threads.len() - usize::from(takes_part), crowded);
            let start = synchronise();
            self.gate.open(start);
            start
        };
        self.gate.close();
        self.together(threads, Order::Sample { iterations, afresh, crowded }, || {
            if takes_part {
                let mut hand = self.hand(0);
                hand.reset(afresh);
                hand.run(iterations, crowded, start);
            } else {
                start();
            }
        });
    }
}
