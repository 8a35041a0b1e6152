; What shadowed code calls. causes.py says what a shadow holds; launcher.py defines the constants.

; A buffer, a global or an allocation: its start and size, an i16 shadow for each byte (null if it
; is read-only), the next object of its list, and the memory to free with it.
%watch.object = type { ptr, i64, ptr, ptr, ptr }

@watch.stack = internal global ptr null
@watch.heap = internal global ptr null
; Records are used again and never freed, so a dangling pointer still has one, of size 0.
@watch.spare = internal global ptr null
@watch.unknown = internal global %watch.object zeroinitializer
@watch.allocated = internal global i64 0
@watch.steps = internal global i64 0
@watch.top = internal global i64 0
@watch.verdict = internal global i16 0
@watch.exit = internal global [1024 x i8] zeroinitializer, align 64
; Each holds the widest access.
@watch.zeros = internal global [65536 x i16] zeroinitializer
@watch.lanes = internal global [65536 x i16] zeroinitializer
@watch.bytes = internal global [65536 x i8] zeroinitializer

declare i32 @_setjmp(ptr) returns_twice
declare void @_longjmp(ptr, i32) noreturn
declare ptr @malloc(i64)
declare ptr @calloc(i64, i64)
declare void @free(ptr)
declare ptr @memset(ptr, i32, i64)
declare ptr @memmove(ptr, ptr, i64)
declare i32 @memcmp(ptr, ptr, i64)

; Ending a call

define internal void @watch.stop(i16 %verdict) noinline noreturn cold {
  store i16 %verdict, ptr @watch.verdict
  call void @_longjmp(ptr @watch.exit, i32 1)
  unreachable
}

define internal void @watch.stop_if(i1 %condition, i16 %verdict) alwaysinline {
  br i1 %condition, label %stop, label %done
stop:
  call void @watch.stop(i16 %verdict)
  unreachable
done:
  ret void
}

define internal void @watch.give_up_if(i1 %condition) alwaysinline {
  %verdict = load i16, ptr @watch.UNFINISHED
  call void @watch.stop_if(i1 %condition, i16 %verdict)
  ret void
}

define internal void @watch.spend(i64 %count) alwaysinline {
  %before = load i64, ptr @watch.steps
  %after = sub i64 %before, %count
  store i64 %after, ptr @watch.steps
  %spent = icmp slt i64 %after, 0
  call void @watch.give_up_if(i1 %spent)
  ret void
}

define internal void @watch.spend_on(i64 %bytes) {
  %steps = lshr i64 %bytes, 3
  call void @watch.spend(i64 %steps)
  ret void
}

; Starts a function, and gives the mark to which it must release the stack.
define internal ptr @watch.enter() {
  %local = alloca i8
  %here = ptrtoint ptr %local to i64
  %top = load i64, ptr @watch.top
  %most = load i64, ptr @watch.STACK_BYTES
  %depth = sub i64 %top, %here
  %deep = icmp sgt i64 %depth, %most
  call void @watch.give_up_if(i1 %deep)
  %mark = load ptr, ptr @watch.stack
  ret ptr %mark
}

; Objects

define internal ptr @watch.add(ptr %list, ptr %start, i64 %size, ptr %shadow, ptr %block) noinline {
  %spare = load ptr, ptr @watch.spare
  %none = icmp eq ptr %spare, null
  br i1 %none, label %new, label %old
new:
  %fresh = call ptr @malloc(i64 40)
  br label %fill
old:
  %link = getelementptr %watch.object, ptr %spare, i32 0, i32 3
  %rest = load ptr, ptr %link
  store ptr %rest, ptr @watch.spare
  br label %fill
fill:
  %object = phi ptr [ %fresh, %new ], [ %spare, %old ]
  %next = load ptr, ptr %list
  %with.start = insertvalue %watch.object zeroinitializer, ptr %start, 0
  %with.size = insertvalue %watch.object %with.start, i64 %size, 1
  %with.shadow = insertvalue %watch.object %with.size, ptr %shadow, 2
  %with.next = insertvalue %watch.object %with.shadow, ptr %next, 3
  %record = insertvalue %watch.object %with.next, ptr %block, 4
  store %watch.object %record, ptr %object
  store ptr %object, ptr %list
  ret ptr %object
}

define internal ptr @watch.zeroed(i64 %size) {
  %block = call ptr @calloc(i64 %size, i64 1)
  %failed = icmp eq ptr %block, null
  call void @watch.give_up_if(i1 %failed)
  ret ptr %block
}

; Memory that the launch has from the start. Both bytes of each shadow start as %state.
define internal void @watch.adopt(ptr %start, i64 %size, i32 %state) noinline {
  %double = shl i64 %size, 1
  %length = add i64 %double, 1
  %shadow = call ptr @watch.zeroed(i64 %length)
  call ptr @memset(ptr %shadow, i32 %state, i64 %double)
  call ptr @watch.add(ptr @watch.heap, ptr %start, i64 %size, ptr %shadow, ptr %shadow)
  ret void
}

; The program's allocas come from here too, so that no size can overflow the real stack.
define internal ptr @watch.allocate(ptr %list, i64 %count, i64 %each, i64 %alignment, i32 %state) noinline {
  %most = load i64, ptr @watch.HEAP_BYTES
  %factors = or i64 %count, %each
  %bits = or i64 %factors, %alignment
  %huge = icmp ugt i64 %bits, %most
  call void @watch.give_up_if(i1 %huge)
  %size = mul i64 %count, %each
  %before = load i64, ptr @watch.allocated
  %after = add i64 %before, %size
  %full = icmp sgt i64 %after, %most
  call void @watch.give_up_if(i1 %full)
  store i64 %after, ptr @watch.allocated
  call void @watch.spend(i64 32)
  call void @watch.spend_on(i64 %size)
  %double = shl i64 %size, 1
  %triple = add i64 %double, %size
  %slack = or i64 %alignment, 16
  %length = add i64 %triple, %slack
  %shadow = call ptr @watch.zeroed(i64 %length)
  call ptr @memset(ptr %shadow, i32 %state, i64 %double)
  %free = getelementptr i8, ptr %shadow, i64 %double
  %address = ptrtoint ptr %free to i64
  %negated = sub i64 0, %address
  %low = sub i64 %slack, 1
  %padding = and i64 %negated, %low
  %start = getelementptr i8, ptr %free, i64 %padding
  %object = call ptr @watch.add(ptr %list, ptr %start, i64 %size, ptr %shadow, ptr %shadow)
  ret ptr %object
}

; Frees the objects from %link on, as far as %mark.
define internal void @watch.release(ptr %link, ptr %mark) noinline {
  br label %head
head:
  %object = load ptr, ptr %link
  %marked = icmp eq ptr %object, %mark
  %last = icmp eq ptr %object, null
  %finished = or i1 %marked, %last
  br i1 %finished, label %done, label %body
body:
  %record = load %watch.object, ptr %object
  %size = extractvalue %watch.object %record, 1
  %next = extractvalue %watch.object %record, 3
  %block = extractvalue %watch.object %record, 4
  call void @free(ptr %block)
  %before = load i64, ptr @watch.allocated
  %after = sub i64 %before, %size
  store i64 %after, ptr @watch.allocated
  store ptr %next, ptr %link
  %spare = load ptr, ptr @watch.spare
  %emptied = insertvalue %watch.object zeroinitializer, ptr %spare, 3
  store %watch.object %emptied, ptr %object
  store ptr %object, ptr @watch.spare
  br label %head
done:
  ret void
}

define internal void @watch.free(ptr %start) noinline {
entry:
  br label %head
head:
  %link = phi ptr [ @watch.heap, %entry ], [ %onward, %body ]
  %object = load ptr, ptr %link
  %last = icmp eq ptr %object, null
  br i1 %last, label %done, label %body
body:
  %own = load ptr, ptr %object
  %onward = getelementptr %watch.object, ptr %object, i32 0, i32 3
  %same = icmp eq ptr %own, %start
  br i1 %same, label %found, label %head
found:
  %next = load ptr, ptr %onward
  call void @watch.release(ptr %link, ptr %next)
  br label %done
done:
  ret void
}

define internal i64 @watch.offset(ptr %object, ptr %at) alwaysinline {
  %start = load i64, ptr %object
  %address = ptrtoint ptr %at to i64
  %offset = sub i64 %address, %start
  ret i64 %offset
}

define internal i1 @watch.holds(ptr %object, ptr %at, i64 %count) alwaysinline {
  %start = load i64, ptr %object
  %address = ptrtoint ptr %at to i64
  %offset = sub i64 %address, %start
  %field = getelementptr %watch.object, ptr %object, i32 0, i32 1
  %size = load i64, ptr %field
  %room = sub i64 %size, %offset
  %starts = icmp ult i64 %offset, %size
  %fits = icmp ule i64 %count, %room
  %holds = and i1 %starts, %fits
  ret i1 %holds
}

define internal ptr @watch.search(ptr %list, ptr %at) {
entry:
  br label %head
head:
  %link = phi ptr [ %list, %entry ], [ %onward, %body ]
  %object = load ptr, ptr %link
  %last = icmp eq ptr %object, null
  br i1 %last, label %missing, label %body
body:
  %onward = getelementptr %watch.object, ptr %object, i32 0, i32 3
  %holds = call i1 @watch.holds(ptr %object, ptr %at, i64 1)
  br i1 %holds, label %found, label %head
found:
  ret ptr %object
missing:
  ret ptr @watch.unknown
}

; The object that a pointer points into.
define internal ptr @watch.find(ptr %at) noinline {
  %object = call ptr @watch.search(ptr @watch.heap, ptr %at)
  %missing = icmp eq ptr %object, @watch.unknown
  br i1 %missing, label %stack, label %done
stack:
  %local = call ptr @watch.search(ptr @watch.stack, ptr %at)
  ret ptr %local
done:
  ret ptr %object
}

; A pointer that strays into another object is still outside its own. But where its own was only
; inferred from an address, we cannot be certain of that.
define internal ptr @watch.resolve(ptr %object, ptr %at) {
  %certain = load i1, ptr @watch.CERTAIN
  %unknown = icmp eq ptr %object, @watch.unknown
  %doubted = or i1 %certain, %unknown
  br i1 %doubted, label %search, label %done
search:
  %found = call ptr @watch.find(ptr %at)
  ret ptr %found
done:
  ret ptr %object
}

; Null if the object is read-only.
define internal ptr @watch.shadow(ptr %object, ptr %at) alwaysinline {
  %field = getelementptr %watch.object, ptr %object, i32 0, i32 2
  %first = load ptr, ptr %field
  %offset = call i64 @watch.offset(ptr %object, ptr %at)
  %own = getelementptr i16, ptr %first, i64 %offset
  %none = icmp eq ptr %first, null
  %shadow = select i1 %none, ptr null, ptr %own
  ret ptr %shadow
}

; Accesses

; The shadows of bytes that must be there.
define internal ptr @watch.reach(ptr %given, ptr %at, i64 %count, i16 %outside) noinline {
  %object = call ptr @watch.resolve(ptr %given, ptr %at)
  %holds = call i1 @watch.holds(ptr %object, ptr %at, i64 %count)
  %strays = xor i1 %holds, true
  call void @watch.stop_if(i1 %strays, i16 %outside)
  %shadow = call ptr @watch.shadow(ptr %object, ptr %at)
  ret ptr %shadow
}

; The shadows of bytes that are about to be written.
define internal ptr @watch.write(ptr %object, ptr %at, i64 %count, i16 %outside) {
entry:
  %holds = call i1 @watch.holds(ptr %object, ptr %at, i64 %count)
  %own = call ptr @watch.shadow(ptr %object, ptr %at)
  br i1 %holds, label %done, label %elsewhere
elsewhere:
  %other = call ptr @watch.reach(ptr %object, ptr %at, i64 %count, i16 %outside)
  br label %done
done:
  %shadow = phi ptr [ %own, %entry ], [ %other, %elsewhere ]
  %constant = icmp eq ptr %shadow, null
  call void @watch.stop_if(i1 %constant, i16 %outside)
  ret ptr %shadow
}

; Where to load from, and where the shadows of its lanes are. Nearly always all is well.
define internal { ptr, ptr } @watch.read(ptr %object, ptr %at, i64 %lanes, i64 %width, i16 %outside, i16 %unwritten) {
entry:
  %count = mul i64 %lanes, %width
  %holds = call i1 @watch.holds(ptr %object, ptr %at, i64 %count)
  br i1 %holds, label %inside, label %slow
inside:
  %shadow = call ptr @watch.shadow(ptr %object, ptr %at)
  %constant = icmp eq ptr %shadow, null
  br i1 %constant, label %defined, label %compare
compare:
  %length = shl i64 %count, 1
  %order = call i32 @memcmp(ptr %shadow, ptr @watch.zeros, i64 %length)
  %clean = icmp eq i32 %order, 0
  br i1 %clean, label %defined, label %slow
slow:
  %source = call ptr @watch.read_bytes(ptr %object, ptr %at, i64 %count, i16 %outside)
  call void @watch.merge(i64 %count, i64 %width, i16 %unwritten)
  %both = insertvalue { ptr, ptr } { ptr null, ptr @watch.lanes }, ptr %source, 0
  ret { ptr, ptr } %both
defined:
  %plain = insertvalue { ptr, ptr } { ptr null, ptr @watch.zeros }, ptr %at, 0
  ret { ptr, ptr } %plain
}

; Puts each byte's shadow in @watch.lanes, and gives a place from which it is safe to load.
; A compiler may speculate a load, or widen it, so only its use is certainly wrong.
define internal ptr @watch.read_bytes(ptr %given, ptr %at, i64 %count, i16 %outside) noinline {
entry:
  %object = call ptr @watch.resolve(ptr %given, ptr %at)
  %whole = call i1 @watch.holds(ptr %object, ptr %at, i64 %count)
  %certain = load i1, ptr @watch.CERTAIN
  %allowed = or i1 %whole, %certain
  %strays = xor i1 %allowed, true
  call void @watch.stop_if(i1 %strays, i16 %outside)
  br label %head
head:
  %i = phi i64 [ 0, %entry ], [ %next, %tail ]
  %place = getelementptr i8, ptr %at, i64 %i
  %holds = call i1 @watch.holds(ptr %object, ptr %place, i64 1)
  br i1 %holds, label %inside, label %tail
inside:
  %own = load i8, ptr %place
  %shadow = call ptr @watch.shadow(ptr %object, ptr %place)
  %constant = icmp eq ptr %shadow, null
  %source = select i1 %constant, ptr @watch.zeros, ptr %shadow
  %held = load i16, ptr %source
  br label %tail
tail:
  %byte = phi i8 [ 0, %head ], [ %own, %inside ]
  %state = phi i16 [ %outside, %head ], [ %held, %inside ]
  %copy = getelementptr i8, ptr @watch.bytes, i64 %i
  store i8 %byte, ptr %copy
  %slot = getelementptr i16, ptr @watch.lanes, i64 %i
  store i16 %state, ptr %slot
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %head, label %done
done:
  ret ptr @watch.bytes
}

; Turns the shadows of bytes in @watch.lanes into those of lanes: the worst of each lane's bytes,
; or to be certain the best. A lane that is partly written is a structure with padding.
define internal void @watch.merge(i64 %count, i64 %width, i16 %unwritten) noinline {
entry:
  %certain = load i1, ptr @watch.CERTAIN
  %blank = load i16, ptr @watch.UNWRITTEN
  %undef = lshr i16 %blank, 14
  br label %head
head:
  %i = phi i64 [ 0, %entry ], [ %next, %head ]
  %best.before = phi i16 [ 0, %entry ], [ %best, %head ]
  %worst.before = phi i16 [ 0, %entry ], [ %worst, %head ]
  %lane = udiv i64 %i, %width
  %within = urem i64 %i, %width
  %first = icmp eq i64 %within, 0
  %slot = getelementptr i16, ptr @watch.lanes, i64 %i
  %own = load i16, ptr %slot
  %better = icmp ult i16 %own, %best.before
  %worse = icmp ugt i16 %own, %worst.before
  %is.best = or i1 %first, %better
  %is.worst = or i1 %first, %worse
  %best = select i1 %is.best, i16 %own, i16 %best.before
  %worst = select i1 %is.worst, i16 %own, i16 %worst.before
  %degree = lshr i16 %worst, 14
  %padded = icmp eq i16 %degree, %undef
  %lenient = or i1 %certain, %padded
  %merged = select i1 %lenient, i16 %best, i16 %worst
  %never = icmp eq i16 %merged, %blank
  %state = select i1 %never, i16 %unwritten, i16 %merged
  %target = getelementptr i16, ptr @watch.lanes, i64 %lane
  store i16 %state, ptr %target
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %head, label %done
done:
  ret void
}

; The worst shadow of these bytes.
define internal i16 @watch.scan(ptr %object, ptr %at, i64 %count, i16 %outside, i16 %unwritten) noinline {
entry:
  %empty = icmp eq i64 %count, 0
  br i1 %empty, label %defined, label %start
start:
  %shadow = call ptr @watch.reach(ptr %object, ptr %at, i64 %count, i16 %outside)
  call void @watch.spend_on(i64 %count)
  %constant = icmp eq ptr %shadow, null
  br i1 %constant, label %defined, label %head
head:
  %i = phi i64 [ 0, %start ], [ %next, %head ]
  %before = phi i16 [ 0, %start ], [ %worst, %head ]
  %slot = getelementptr i16, ptr %shadow, i64 %i
  %own = load i16, ptr %slot
  %worse = icmp ugt i16 %own, %before
  %worst = select i1 %worse, i16 %own, i16 %before
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %head, label %done
done:
  %blank = load i16, ptr @watch.UNWRITTEN
  %never = icmp eq i16 %worst, %blank
  %state = select i1 %never, i16 %unwritten, i16 %worst
  ret i16 %state
defined:
  ret i16 0
}

; Gives all these bytes one shadow.
define internal void @watch.mark(ptr %object, ptr %at, i64 %count, i16 %state, i16 %outside) noinline {
entry:
  %empty = icmp eq i64 %count, 0
  br i1 %empty, label %done, label %start
start:
  %shadow = call ptr @watch.write(ptr %object, ptr %at, i64 %count, i16 %outside)
  call void @watch.spend_on(i64 %count)
  br label %head
head:
  %i = phi i64 [ 0, %start ], [ %next, %head ]
  %slot = getelementptr i16, ptr %shadow, i64 %i
  store i16 %state, ptr %slot
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %head, label %done
done:
  ret void
}

define internal void @watch.forget(ptr %object) {
  %record = load %watch.object, ptr %object
  %start = extractvalue %watch.object %record, 0
  %size = extractvalue %watch.object %record, 1
  %blank = load i16, ptr @watch.UNWRITTEN
  %unfinished = load i16, ptr @watch.UNFINISHED
  call void @watch.mark(ptr %object, ptr %start, i64 %size, i16 %blank, i16 %unfinished)
  ret void
}

; Copies bytes with their shadows.
define internal void @watch.copy(ptr %target, ptr %to, ptr %source, ptr %from, i64 %count, i16 %outside, i16 %unwritten) noinline {
  %empty = icmp eq i64 %count, 0
  br i1 %empty, label %done, label %start
start:
  %old = call ptr @watch.reach(ptr %source, ptr %from, i64 %count, i16 %outside)
  %new = call ptr @watch.write(ptr %target, ptr %to, i64 %count, i16 %outside)
  call void @watch.spend_on(i64 %count)
  call ptr @memmove(ptr %to, ptr %from, i64 %count)
  %length = shl i64 %count, 1
  %constant = icmp eq ptr %old, null
  br i1 %constant, label %clear, label %move
clear:
  call ptr @memset(ptr %new, i32 0, i64 %length)
  ret void
move:
  call ptr @memmove(ptr %new, ptr %old, i64 %length)
  %blank = load i16, ptr @watch.UNWRITTEN
  br label %head
head:
  %i = phi i64 [ 0, %move ], [ %next, %head ]
  %slot = getelementptr i16, ptr %new, i64 %i
  %held = load i16, ptr %slot
  %never = icmp eq i16 %held, %blank
  %state = select i1 %never, i16 %unwritten, i16 %held
  store i16 %state, ptr %slot
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, %count
  br i1 %more, label %head, label %done
done:
  ret void
}
