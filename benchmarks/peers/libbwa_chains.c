// Times libbwa's seeding, chaining and chain filter on reads that are already coded 0 to 4.
//
// The library exports mem_chain and mem_chain_flt, but no header has them or their types.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <bwa/bwamem.h>

typedef struct {
    char unused[32];
    void *seeds;
} Chain;

typedef struct {
    size_t count, capacity;
    Chain *chains;
} Chains;

typedef struct {
    bwtintv_v matches, more, *scratch[2];
} Workspace;

Chains mem_chain(const mem_opt_t *, const bwt_t *, const bntseq_t *, int, const uint8_t *, void *);
int mem_chain_flt(const mem_opt_t *, int, Chain *);

// Usage: libbwa_chains INDEX LENGTH < coded reads. Prints the seconds taken and the chains kept.
int main(int count, char **arguments) {
    if (count != 3) return 2;
    bwaidx_t *index = bwa_idx_load(arguments[1], BWA_IDX_BWT | BWA_IDX_BNS);
    mem_opt_t *options = mem_opt_init();
    int length = atoi(arguments[2]);
    uint8_t *read = malloc(length);
    bwtintv_v first = {0}, second = {0};
    Workspace workspace = {{0}, {0}, {&first, &second}};
    double seconds = 0;
    long kept = 0;
    if (!index) return 2;
    while (fread(read, length, 1, stdin)) {
        struct timespec start, end;
        clock_gettime(CLOCK_MONOTONIC, &start);
        Chains found = mem_chain(options, index->bwt, index->bns, length, read, &workspace);
        int read_kept = mem_chain_flt(options, found.count, found.chains);
        for (int chain = 0; chain < read_kept; chain++) free(found.chains[chain].seeds);
        free(found.chains);
        clock_gettime(CLOCK_MONOTONIC, &end);
        seconds += end.tv_sec - start.tv_sec + 1e-9 * (end.tv_nsec - start.tv_nsec);
        kept += read_kept;
    }
    printf("%f %ld\n", seconds, kept);
    return 0;
}
