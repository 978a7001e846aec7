// The threads that share the work of one read. This header has no kernels.
//
// An ordinary read has one thread, and a read from a repeat has a whole block: see schedule.h. Both
// run the same code, whose loops take every `size`-th element from `lane` on. All threads of a team
// must reach each function here together. Each function is a barrier for global memory too.
#ifndef TEAM_H
#define TEAM_H

#include "hetbench.h"

typedef struct {
    u32 lane, size;     // the size is 1 or TEAM_BLOCK
    LOCAL u32 *values;  // one for each thread of the block
} Team;

#define FOR_EACH(team, index, count) \
    for (u32 index = (team).lane; index < (count); index += (team).size)
// The same, but all threads take each turn, so that the body can call the functions below. In the
// last turn, `index` may be `count` or more.
#define FOR_EACH_TOGETHER(team, index, count) \
    for (u32 index = (team).lane; index - (team).lane < (count); index += (team).size)

DEVICE Team one_thread(void) {
    Team team = {0, 1, 0};
    return team;
}

// A CPU has no use for teams, and PoCL is far slower with code that has barriers.
DEVICE bool is_block(Team team) { return HAS_TEAMS && team.size > 1; }

DEVICE void sync_team(Team team) {
#if HAS_TEAMS
    if (is_block(team)) sync_block();
#endif
}

DEVICE void share_value(Team team, u32 value) {
    sync_team(team);
    team.values[team.lane] = value;
    sync_team(team);
}

DEVICE u32 team_max(Team team, u32 value) {
    if (!is_block(team)) return value;
    share_value(team, value);
    for (u32 lane = 0; lane < TEAM_BLOCK; lane++) value = GREATER(value, team.values[lane]);
    return value;
}

DEVICE u32 team_min(Team team, u32 value) { return ~team_max(team, ~value); }

DEVICE u64 team_max64(Team team, u64 value) {
    u32 high = team_max(team, (u32)(value >> 32));
    return (u64)high << 32 | team_max(team, value >> 32 == high ? (u32)value : 0);
}

DEVICE u32 team_or(Team team, u32 bits) {
    if (!is_block(team)) return bits;
    share_value(team, bits);
    for (u32 lane = 0; lane < TEAM_BLOCK; lane++) bits |= team.values[lane];
    return bits;
}

DEVICE u32 team_sum(Team team, u32 value) {
    if (!is_block(team)) return value;
    share_value(team, value);
    u32 sum = 0;
    for (u32 lane = 0; lane < TEAM_BLOCK; lane++) sum += team.values[lane];
    return sum;
}

// Gives the threads that want one consecutive slots of a list, in lane order, and adds them to its
// `length`. A list can be filtered in place this way, if each thread has read its element before.
DEVICE u32 next_slot(Team team, bool is_wanted, u32 *length) {
    u32 slot = *length;
    *length += team_sum(team, is_wanted);
    if (is_block(team))
        for (u32 lane = 0; lane < TEAM_BLOCK; lane++)
            slot += lane < team.lane ? team.values[lane] : 0;
    return slot;
}

#endif
