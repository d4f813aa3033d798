use super::*;

const ME: Voter = Voter { node: NodeId(0), folder_id: Uuid([7; 16]) };

/// A checkpoint that holds a snapshot, an entry and a hard state, as the first release stored it.
const GOLDEN: [&[u8]; 2] =
    [include_bytes!("../../golden/snapshot-v1.bin"), include_bytes!("../../golden/update-v1.bin")];

struct Member {
    quorum: Quorum,
    image: Image,
    stored: Vec<Bytes>,
}

impl Member {
    fn found() -> Member {
        let (mut quorum, image) = Quorum::found(ME);
        Member { stored: quorum.checkpoint(&image), quorum, image }
    }

    fn restore(stored: &[Bytes]) -> Result<Member, RestoreError> {
        let (quorum, image) = Quorum::restore(ME, stored)?;
        let mut member = Member { quorum, image, stored: stored.to_vec() };
        member.settle()?;
        Ok(member)
    }

    fn settle(&mut self) -> Result<(), FormatError> {
        while let Some(step) = self.quorum.step() {
            step.committed.iter().try_for_each(|entry| self.image.apply(entry))?;
            self.stored.extend(step.persist.clone());
            self.quorum.finish(step);
        }
        Ok(())
    }

    fn commit(&mut self, next_producer_id: i64) {
        self.settle().unwrap();
        let index = self.quorum.propose(change(next_producer_id)).unwrap();
        self.settle().unwrap();
        assert_eq!((self.image.version, self.image.next_producer_id), (index, next_producer_id));
    }
}

fn change(next_producer_id: i64) -> Change {
    let mut change = Change::default();
    change.producer_ids(next_producer_id);
    change
}

fn golden() -> Vec<Bytes> {
    GOLDEN.map(Bytes::from_static).into()
}

/// Raft, section 8: a new leader knows what is committed only once an entry of its own term is.
#[test]
fn a_sole_voter_leads_without_a_tick_once_its_first_entry_is_applied() {
    let mut member = Member::found();
    assert_eq!(member.quorum.propose(change(1)), Err(NotLeader));
    member.commit(1);
}

#[test]
fn an_entry_is_committed_only_once_it_is_durable() {
    let mut member = Member::found();
    member.settle().unwrap();
    let index = member.quorum.propose(change(5)).unwrap();
    let write = member.quorum.step().unwrap();
    assert!(write.persist.is_some() && write.committed.is_empty());
    assert!(member.quorum.step().is_none());
    member.quorum.finish(write);
    let commit = member.quorum.step().unwrap();
    assert!(commit.persist.is_none());
    assert_eq!(commit.committed.iter().map(|entry| entry.index).collect::<Vec<_>>(), [index]);
}

#[test]
fn a_restart_finds_an_entry_whose_commit_was_never_stored() {
    let mut member = Member::found();
    member.commit(5);
    let restored = Member::restore(&member.stored).unwrap();
    assert_eq!(restored.image.next_producer_id, 5);
    assert!(restored.quorum.raft.raft.term > member.quorum.raft.raft.term);
}

#[test]
fn a_checkpoint_does_not_grow_with_the_history() {
    let mut member = Member::found();
    member.commit(1);
    let size_bytes = member.quorum.checkpoint(&member.image).concat().len();
    (2..100).for_each(|next| member.commit(next));
    member.stored = member.quorum.checkpoint(&member.image);
    assert_eq!(member.stored.concat().len(), size_bytes);
    member.commit(100);
    assert_eq!(Member::restore(&member.stored).unwrap().image.next_producer_id, 100);
}

#[test]
fn another_voters_log_is_refused() {
    for me in [Voter { node: NodeId(1), ..ME }, Voter { folder_id: Uuid([8; 16]), ..ME }] {
        assert_eq!(Quorum::restore(me, &golden()).err(), Some(RestoreError::Foreign { owner: ME, me }));
    }
}

#[test]
fn a_missing_update_is_noticed() {
    let mut member = Member::found();
    (1..4).for_each(|next| member.commit(next));
    member.stored.remove(member.stored.len() - 2);
    assert!(matches!(Member::restore(&member.stored), Err(RestoreError::Format(FormatError::Inconsistent(_)))));
}

#[test]
fn a_checkpoint_is_the_golden_bytes_and_keeps_entries_not_yet_applied() {
    let mut member = Member::found();
    member.commit(5);
    let (mut quorum, image) = Quorum::restore(ME, &member.stored).unwrap();
    assert_eq!(quorum.checkpoint(&image), golden());
    assert_eq!(Member::restore(&golden()).unwrap().image.next_producer_id, 5);
}

#[test]
fn a_mangled_log_never_panics() {
    let mut refused = 0;
    for (part, bit) in (0..2).flat_map(|part| (0..GOLDEN[part].len() * 8).map(move |bit| (part, bit))) {
        let mut stored = GOLDEN.map(<[u8]>::to_vec);
        stored[part][bit / 8] ^= 1 << (bit % 8);
        refused += usize::from(Member::restore(&stored.map(Bytes::from)).is_err());
    }
    assert!(refused > 0);
}
