; Events are numbered from 1. Those in a window go to the log, and the rest are only counted.
; Each byte that was written has a shadow: the number of the event that wrote it last.

%trace.Event = type { i32, i32, i32, i32, i64, i64 }
%trace.Page = type { i64, ptr }

@trace.log = internal global ptr null
@trace.count = internal global i32 0
@trace.first = internal global i32 0
@trace.window = internal global i32 0
@trace.last = internal global i32 0
@trace.pages = internal global i32 0
@trace.table = internal global [65536 x %trace.Page] zeroinitializer
@trace.exit = internal global [128 x i64] zeroinitializer, align 16

declare ptr @calloc(i64, i64)
declare void @free(ptr)
declare i32 @_setjmp(ptr) returns_twice
declare void @_longjmp(ptr, i32) noreturn

define internal i32 @trace.event(i32 %site, i32 %a, i32 %b, i32 %c, i64 %bits, i64 %address) {
  %before = load i32, ptr @trace.count
  %last = load i32, ptr @trace.last
  %over = icmp uge i32 %before, %last
  br i1 %over, label %stop, label %count
stop:
  call void @_longjmp(ptr @trace.exit, i32 1)
  unreachable
count:
  %number = add i32 %before, 1
  store i32 %number, ptr @trace.count
  %first = load i32, ptr @trace.first
  %window = load i32, ptr @trace.window
  %row = sub i32 %number, %first
  %inside = icmp ult i32 %row, %window
  br i1 %inside, label %write, label %done
write:
  call void @trace.write(i32 %row, i32 %site, i32 %a, i32 %b, i32 %c, i64 %bits, i64 %address)
  br label %done
done:
  ret i32 %number
}

define internal void @trace.write(i32 %row, i32 %site, i32 %a, i32 %b, i32 %c, i64 %bits, i64 %address) noinline {
  %log = load ptr, ptr @trace.log
  %to = getelementptr %trace.Event, ptr %log, i32 %row
  %with.site = insertvalue %trace.Event poison, i32 %site, 0
  %with.a = insertvalue %trace.Event %with.site, i32 %a, 1
  %with.b = insertvalue %trace.Event %with.a, i32 %b, 2
  %with.c = insertvalue %trace.Event %with.b, i32 %c, 3
  %with.bits = insertvalue %trace.Event %with.c, i64 %bits, 4
  %event = insertvalue %trace.Event %with.bits, i64 %address, 5
  store %trace.Event %event, ptr %to
  ret void
}

; The table's entry for the page of an address, or the empty one where it belongs.
define internal ptr @trace.entry(i64 %address) {
start:
  %page = lshr i64 %address, 12
  %mixed = mul i64 %page, -7046029254386353131
  %hash = lshr i64 %mixed, 48
  br label %probe
probe:
  %at = phi i64 [ %hash, %start ], [ %next, %probe ]
  %entry = getelementptr %trace.Page, ptr @trace.table, i64 %at
  %key = load i64, ptr %entry
  %found = icmp eq i64 %key, %page
  %empty = icmp eq i64 %key, 0
  %ends = or i1 %found, %empty
  %after = add i64 %at, 1
  %next = and i64 %after, 65535
  br i1 %ends, label %done, label %probe
done:
  ret ptr %entry
}

define internal i32 @trace.writer(i64 %address) {
  %entry = call ptr @trace.entry(i64 %address)
  %field = getelementptr %trace.Page, ptr %entry, i64 0, i32 1
  %shadows = load ptr, ptr %field
  %none = icmp eq ptr %shadows, null
  br i1 %none, label %unwritten, label %written
unwritten:
  ret i32 0
written:
  %offset = and i64 %address, 4095
  %shadow = getelementptr i32, ptr %shadows, i64 %offset
  %writer = load i32, ptr %shadow
  ret i32 %writer
}

; The run stops when the table is half full, at 512 MiB of shadows.
define internal ptr @trace.shadows(i64 %address) {
  %entry = call ptr @trace.entry(i64 %address)
  %field = getelementptr %trace.Page, ptr %entry, i64 0, i32 1
  %old = load ptr, ptr %field
  %none = icmp eq ptr %old, null
  br i1 %none, label %allocate, label %known
known:
  ret ptr %old
allocate:
  %new = call ptr @calloc(i64 4096, i64 4)
  %page = lshr i64 %address, 12
  store i64 %page, ptr %entry
  store ptr %new, ptr %field
  %pages = load i32, ptr @trace.pages
  %more = add i32 %pages, 1
  store i32 %more, ptr @trace.pages
  %full = icmp ugt i32 %more, 32768
  %failed = icmp eq ptr %new, null
  %stops = or i1 %full, %failed
  br i1 %stops, label %stop, label %done
stop:
  call void @_longjmp(ptr @trace.exit, i32 1)
  unreachable
done:
  ret ptr %new
}

define internal void @trace.release() {
start:
  br label %each
each:
  %at = phi i64 [ 0, %start ], [ %next, %each ]
  %entry = getelementptr %trace.Page, ptr @trace.table, i64 %at
  %field = getelementptr %trace.Page, ptr %entry, i64 0, i32 1
  %shadows = load ptr, ptr %field
  call void @free(ptr %shadows)
  store %trace.Page zeroinitializer, ptr %entry
  %next = add i64 %at, 1
  %ends = icmp eq i64 %next, 65536
  br i1 %ends, label %done, label %each
done:
  store i32 0, ptr @trace.pages
  ret void
}

; The writers of its first, middle and last bytes.
define internal i32 @trace.load(i32 %site, i64 %bits, i64 %address, i64 %size) {
  %half = lshr i64 %size, 1
  %middle = add i64 %address, %half
  %end = add i64 %address, %size
  %last = sub i64 %end, 1
  %a = call i32 @trace.writer(i64 %address)
  %b = call i32 @trace.writer(i64 %middle)
  %c = call i32 @trace.writer(i64 %last)
  %number = call i32 @trace.event(i32 %site, i32 %a, i32 %b, i32 %c, i64 %bits, i64 %address)
  ret i32 %number
}

define internal i32 @trace.store(i32 %site, i32 %a, i64 %bits, i64 %address, i64 %size) {
start:
  %number = call i32 @trace.event(i32 %site, i32 %a, i32 0, i32 0, i64 %bits, i64 %address)
  %end = add i64 %address, %size
  %empty = icmp eq i64 %size, 0
  br i1 %empty, label %done, label %page
page:
  %from = phi i64 [ %address, %start ], [ %next, %more ]
  %shadows = call ptr @trace.shadows(i64 %from)
  br label %byte
byte:
  %at = phi i64 [ %from, %page ], [ %next, %more ]
  %offset = and i64 %at, 4095
  %shadow = getelementptr i32, ptr %shadows, i64 %offset
  store i32 %number, ptr %shadow
  %next = add i64 %at, 1
  %ends = icmp eq i64 %next, %end
  br i1 %ends, label %done, label %more
more:
  %turns = icmp eq i64 %offset, 4095
  br i1 %turns, label %page, label %byte
done:
  ret i32 %number
}

; One store for each stretch that has one writer, with the address of its source for bits.
; It goes backwards where going forwards would overwrite shadows that it has yet to read.
define internal void @trace.copy(i32 %site, i64 %to, i64 %from, i64 %size) {
start:
  %shift = sub i64 %to, %from
  %backwards = icmp ult i64 %shift, %size
  %step = select i1 %backwards, i64 -1, i64 1
  %end = add i64 %from, %size
  %top = sub i64 %end, 1
  %below = sub i64 %from, 1
  %origin = select i1 %backwards, i64 %top, i64 %from
  %limit = select i1 %backwards, i64 %below, i64 %end
  %empty = icmp eq i64 %size, 0
  br i1 %empty, label %done, label %stretch
stretch:
  %head = phi i64 [ %origin, %start ], [ %next, %write ]
  %writer = call i32 @trace.writer(i64 %head)
  br label %byte
byte:
  %at = phi i64 [ %head, %stretch ], [ %next, %byte ]
  %length = phi i64 [ 1, %stretch ], [ %longer, %byte ]
  %next = add i64 %at, %step
  %longer = add i64 %length, 1
  %ends = icmp eq i64 %next, %limit
  %other = call i32 @trace.writer(i64 %next)
  %differs = icmp ne i32 %other, %writer
  %breaks = or i1 %ends, %differs
  br i1 %breaks, label %write, label %byte
write:
  %source = select i1 %backwards, i64 %at, i64 %head
  %target = add i64 %source, %shift
  call i32 @trace.store(i32 %site, i32 %writer, i64 %source, i64 %target, i64 %length)
  br i1 %ends, label %done, label %stretch
done:
  ret void
}

; The writer of each element of an output.
define internal void @trace.writers(ptr %into, ptr %output, i64 %count, i64 %size) {
start:
  %base = ptrtoint ptr %output to i64
  br label %test
test:
  %at = phi i64 [ 0, %start ], [ %next, %each ]
  %ends = icmp eq i64 %at, %count
  br i1 %ends, label %done, label %each
each:
  %offset = mul i64 %at, %size
  %address = add i64 %base, %offset
  %writer = call i32 @trace.writer(i64 %address)
  %place = getelementptr i32, ptr %into, i64 %at
  store i32 %writer, ptr %place
  %next = add i64 %at, 1
  br label %test
done:
  ret void
}
