// A B-tree of one read's chains, keyed by the position of each chain's first seed. It belongs to
// the read's thread alone.
//
// Two chains can have the same key, and which of them bwa appends a seed to then depends on the
// shape of its B-tree. This tree follows the same rules, so equal keys need no special case:
//
// - A node has at most nine keys. A full node is split at its fifth key before it is entered.
// - A new key goes after the node's leftmost equal key, or else after its smaller keys.
// - A search ends at the first node that has an equal key.
#ifndef BTREE_H
#define BTREE_H

#include "introsort.h"
#include "packed_bases.h"

#define UNUSED_KEY (~(Row)0)
#define MAX_LEVELS 16  // enough, as each level has at least five times the keys of the one above

typedef struct __attribute__((aligned(16))) {
    Row keys[MAX_KEYS_PER_NODE];  // UNUSED_KEY from `size` on
    u32 size;
    u32 chains[MAX_KEYS_PER_NODE];  // each key's chain
    u32 children[MAX_KEYS_PER_NODE + 1];
} BtreeNode;

// A tree of n keys needs at most n / MIN_KEYS_PER_NODE + 1 nodes.
typedef struct {
    GLOBAL BtreeNode *nodes;
    u32 root, node_count, levels;
} Btree;

DEVICE void clear_node(GLOBAL BtreeNode *node) {
    for (int slot = 0; slot < MAX_KEYS_PER_NODE; slot++) node->keys[slot] = UNUSED_KEY;
    node->size = 0;
}

DEVICE Btree new_btree(GLOBAL BtreeNode *nodes) {
    Btree tree = {.nodes = nodes, .root = 0, .node_count = 1, .levels = 1};
    clear_node(nodes);
    return tree;
}

// The slot for a new key. All keys are loaded at once, as latency costs more than comparisons.
DEVICE u32 find_slot(GLOBAL const BtreeNode *node, Row key, bool *has_equal) {
    u32 smaller = 0, equal = 0;
#pragma unroll
    for (int slot = 0; slot < MAX_KEYS_PER_NODE; slot++) {
        smaller += node->keys[slot] < key;
        equal |= node->keys[slot] == key;
    }
    *has_equal = equal;
    return smaller + equal;
}

typedef struct {
    u32 chain;  // the chain with the greatest key that is not above the searched key, or NONE
    // Where to insert the key. `leaf` is NONE if the search met a full node or ended above a leaf.
    u32 leaf, slot;
} SearchResult;

DEVICE SearchResult find_chain(const Btree *tree, Row key) {
    SearchResult found = {NONE, NONE, 0};
    bool has_equal, must_split = false;
    for (u32 node_id = tree->root, level = tree->levels;; level--) {
        GLOBAL const BtreeNode *node = tree->nodes + node_id;
        found.slot = find_slot(node, key, &has_equal);
        must_split |= node->size == MAX_KEYS_PER_NODE;
        if (found.slot) found.chain = node->chains[found.slot - 1];
        if (level == 1 && !must_split) found.leaf = node_id;
        if (level == 1 || has_equal) return found;
        node_id = node->children[found.slot];
    }
}

DEVICE void insert_key(GLOBAL BtreeNode *node, u32 slot, Row key, u32 chain) {
    for (u32 to = node->size++; to > slot; to--) {
        node->keys[to] = node->keys[to - 1];
        node->chains[to] = node->chains[to - 1];
    }
    node->keys[slot] = key;
    node->chains[slot] = chain;
}

DEVICE void split_child(Btree *tree, GLOBAL BtreeNode *parent, u32 slot, bool is_leaf) {
    const int median = MIN_KEYS_PER_NODE;
    GLOBAL BtreeNode *left = tree->nodes + parent->children[slot];
    GLOBAL BtreeNode *right = tree->nodes + tree->node_count;
    for (u32 to = parent->size; to > slot; to--) parent->children[to + 1] = parent->children[to];
    parent->children[slot + 1] = tree->node_count++;
    insert_key(parent, slot, left->keys[median], left->chains[median]);
    clear_node(right);
    for (int moved = 0; moved < median; moved++) {
        right->keys[moved] = left->keys[median + 1 + moved];
        right->chains[moved] = left->chains[median + 1 + moved];
    }
    for (int moved = 0; moved <= median; moved++) {
        if (!is_leaf) right->children[moved] = left->children[median + 1 + moved];
        left->keys[median + moved] = UNUSED_KEY;
    }
    left->size = right->size = median;
}

// Finds the leaf and slot for a new key, and splits the full nodes on the way down.
DEVICE SearchResult descend_and_split(Btree *tree, Row key) {
    if (tree->nodes[tree->root].size == MAX_KEYS_PER_NODE) {
        GLOBAL BtreeNode *root = tree->nodes + tree->node_count;
        clear_node(root);
        root->children[0] = tree->root;
        tree->root = tree->node_count++;
        split_child(tree, root, 0, tree->levels++ == 1);
    }
    bool has_equal;
    SearchResult found = {NONE, tree->root, 0};
    for (u32 level = tree->levels;; level--) {
        GLOBAL BtreeNode *node = tree->nodes + found.leaf;
        found.slot = find_slot(node, key, &has_equal);
        if (level == 1) return found;
        if (tree->nodes[node->children[found.slot]].size == MAX_KEYS_PER_NODE) {
            split_child(tree, node, found.slot, level == 2);
            found.slot += key > node->keys[found.slot];
        }
        found.leaf = node->children[found.slot];
    }
}

// `found` is the result of find_chain for this key.
DEVICE void insert_chain(Btree *tree, SearchResult found, Row key, u32 chain) {
    if (found.leaf == NONE) found = descend_and_split(tree, key);
    insert_key(tree->nodes + found.leaf, found.slot, key, chain);
}

// Writes the chains in key order, without their weights, and returns their number.
DEVICE u32 list_chains(const Btree *tree, GLOBAL WeightedChain *chains) {
    u32 path[MAX_LEVELS], slots[MAX_LEVELS], depth = 0, count = 0, node_id = tree->root;
    for (;;) {
        for (; depth + 1 < tree->levels; depth++) {
            path[depth] = node_id;
            slots[depth] = 0;
            node_id = tree->nodes[node_id].children[0];
        }
        for (u32 slot = 0; slot < tree->nodes[node_id].size; slot++)
            chains[count++].first_seed = tree->nodes[node_id].chains[slot];
        while (depth && slots[depth - 1] == tree->nodes[path[depth - 1]].size) depth--;
        if (!depth) return count;
        GLOBAL const BtreeNode *node = tree->nodes + path[depth - 1];
        chains[count++].first_seed = node->chains[slots[depth - 1]];
        node_id = node->children[++slots[depth - 1]];
    }
}

#endif
