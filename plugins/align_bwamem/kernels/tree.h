// A read's chains, ordered by the position of their first seeds.
//
// Two chains can have the same position, and which of them bwa extends then depends on the shape of
// its B-tree. So this is a B-tree with the same rules, and there is no special case for equal keys:
//
// - A node has at most nine keys. A full one is split, at its fifth, before it is entered.
// - A key's place in a node is after the leftmost equal key, or else after the smaller ones.
// - A search ends at the first node that has an equal key.
#ifndef TREE_H
#define TREE_H

#include "bases.h"

#define KEYS 9
#define HALF (KEYS / 2)
#define UNUSED_KEY (~(Row)0)
#define MOST_LEVELS 16  // each level has at least five times the keys of the one above

typedef struct __attribute__((aligned(16))) {
    Row keys[KEYS];
    u32 size;
    u32 chains[KEYS];
    u32 children[KEYS + 1];
} Node;

// A tree of n keys needs at most n / HALF + 1 nodes.
typedef struct {
    GLOBAL Node *nodes;
    u32 root, used, levels;
} Tree;

DEVICE void clear_node(GLOBAL Node *node) {
    for (int place = 0; place < KEYS; place++) node->keys[place] = UNUSED_KEY;
    node->size = 0;
}

DEVICE Tree new_tree(GLOBAL Node *nodes) {
    Tree tree = {nodes, 0, 1, 1};
    clear_node(nodes);
    return tree;
}

// All keys are loaded at once: the time goes to waiting, not to comparing.
DEVICE u32 place_in(GLOBAL const Node *node, Row key, bool *is_equal) {
    u32 smaller = 0, equal = 0;
#pragma unroll
    for (int place = 0; place < KEYS; place++) {
        smaller += node->keys[place] < key;
        equal |= node->keys[place] == key;
    }
    *is_equal = equal;
    return smaller + equal;
}

// Where a search ended.
typedef struct {
    u32 chain;        // that with the greatest key not above the one sought, or NONE
    u32 leaf, place;  // where the key goes, if `leaf` is not NONE: no node on the way was full
} Found;

DEVICE Found find_chain(const Tree *tree, Row key) {
    Found found = {NONE, NONE, 0};
    bool is_equal, must_split = false;
    for (u32 at = tree->root, level = tree->levels;; level--) {
        GLOBAL const Node *node = tree->nodes + at;
        found.place = place_in(node, key, &is_equal);
        must_split |= node->size == KEYS;
        if (found.place) found.chain = node->chains[found.place - 1];
        if (level == 1 && !must_split) found.leaf = at;
        if (level == 1 || is_equal) return found;
        at = node->children[found.place];
    }
}

DEVICE void put_key(GLOBAL Node *node, u32 place, Row key, u32 chain) {
    for (u32 to = node->size++; to > place; to--) {
        node->keys[to] = node->keys[to - 1];
        node->chains[to] = node->chains[to - 1];
    }
    node->keys[place] = key;
    node->chains[place] = chain;
}

DEVICE void split_child(Tree *tree, GLOBAL Node *parent, u32 place, bool is_leaf) {
    GLOBAL Node *left = tree->nodes + parent->children[place], *right = tree->nodes + tree->used;
    for (u32 to = parent->size; to > place; to--) parent->children[to + 1] = parent->children[to];
    parent->children[place + 1] = tree->used++;
    put_key(parent, place, left->keys[HALF], left->chains[HALF]);
    clear_node(right);
    for (int moved = 0; moved < HALF; moved++) {
        right->keys[moved] = left->keys[HALF + 1 + moved];
        right->chains[moved] = left->chains[HALF + 1 + moved];
    }
    for (int moved = 0; moved <= HALF; moved++) {
        if (!is_leaf) right->children[moved] = left->children[HALF + 1 + moved];
        left->keys[HALF + moved] = UNUSED_KEY;
    }
    left->size = right->size = HALF;
}

// Walks down to a key's leaf, splitting the full nodes on the way.
DEVICE Found make_room(Tree *tree, Row key) {
    if (tree->nodes[tree->root].size == KEYS) {
        GLOBAL Node *root = tree->nodes + tree->used;
        clear_node(root);
        root->children[0] = tree->root;
        tree->root = tree->used++;
        split_child(tree, root, 0, tree->levels++ == 1);
    }
    bool is_equal;
    Found found = {NONE, tree->root, 0};
    for (u32 level = tree->levels;; level--) {
        GLOBAL Node *node = tree->nodes + found.leaf;
        found.place = place_in(node, key, &is_equal);
        if (level == 1) return found;
        if (tree->nodes[node->children[found.place]].size == KEYS) {
            split_child(tree, node, found.place, level == 2);
            found.place += key > node->keys[found.place];
        }
        found.leaf = node->children[found.place];
    }
}

// `found` is from the search for this key.
DEVICE void insert_chain(Tree *tree, Found found, Row key, u32 chain) {
    if (found.leaf == NONE) found = make_room(tree, key);
    put_key(tree->nodes + found.leaf, found.place, key, chain);
}

// Writes the chains in order to the x of `listed`, and returns their number.
DEVICE u32 list_chains(const Tree *tree, GLOBAL uint2 *listed) {
    u32 path[MOST_LEVELS], places[MOST_LEVELS], depth = 0, count = 0, at = tree->root;
    for (;;) {
        for (; depth + 1 < tree->levels; depth++) {
            path[depth] = at;
            places[depth] = 0;
            at = tree->nodes[at].children[0];
        }
        for (u32 place = 0; place < tree->nodes[at].size; place++)
            listed[count++].x = tree->nodes[at].chains[place];
        while (depth && places[depth - 1] == tree->nodes[path[depth - 1]].size) depth--;
        if (!depth) return count;
        GLOBAL const Node *node = tree->nodes + path[depth - 1];
        listed[count++].x = node->chains[places[depth - 1]];
        at = node->children[++places[depth - 1]];
    }
}

#endif
