#ifndef TALLY_H
#define TALLY_H

#include <stdio.h>

struct tally {
    long lines;
    long words;
};

/* Counts what is left of the stream. */
struct tally tally_count(FILE *stream);

#endif
