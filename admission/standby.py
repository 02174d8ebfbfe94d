"""Keeps an engine that decides nothing as it would be after a restart, so that it can take over at once."""

from admission.conditions import HOLDING_ROOM
from admission.intake import Intake
from admission.lifecycle.writes import next_write
from admission.state import State
from admission.tracked import Hold


def keep_up(state: State, intake: Intake, now: float) -> None:
    agenda = state.agenda
    for record in agenda.stale:
        # A leader knows its holds from having made them.
        held = record.workload.condition(HOLDING_ROOM)
        record.hold = Hold(held.last_transition_time) if held and held.status == "True" else None
    intake.catch_up(now)
    unwritten, agenda.unwritten = agenda.unwritten, {}
    for record in unwritten:
        # Working out the write also sets the Workload's alarm, and drops a repricing that is done.
        if next_write(state, record, now):
            agenda.left_to_leader[record] = None
        else:
            agenda.left_to_leader.pop(record, None)
    # Nobody is set aside, so there is no need to remember where room came free.
    agenda.freed |= agenda.eased
    agenda.eased.clear()
    agenda.eased_nodes.clear()


def take_over(state: State) -> None:
    state.agenda.unwritten |= state.agenda.left_to_leader
    state.agenda.left_to_leader = {}
