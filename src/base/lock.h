/* Locks that a forked child never finds held: fork waits until no other thread holds one, and meanwhile no
 * thread takes its first. So what a lock guards is whole in the child, a variable included. */
#ifndef FUSEL_BASE_LOCK_H
#define FUSEL_BASE_LOCK_H

#include <pthread.h>
#include <stdbool.h>

void lock_take(pthread_mutex_t *lock);
/* False, without the lock, if the thread is interrupted while it waits. */
bool lock_take_unless_interrupted(pthread_mutex_t *lock);
void lock_give(pthread_mutex_t *lock);

void rwlock_take_to_read(pthread_rwlock_t *lock);
void rwlock_take_to_write(pthread_rwlock_t *lock);
void rwlock_give(pthread_rwlock_t *lock);

/* A thread that works for one that holds a lock must not wait for a fork, which waits for them both. It says
 * so with these. */
bool lock_any_held(void);
void lock_join_holder(void);
void lock_leave_holder(void);

#endif
