! A kernel: every rank passes a message to its neighbour. plugin.c describes it to mpitrial.
module ring_kernel
  use mpi
  use mpitrial
  implicit none

  type :: ring_state
    type(mpitrial_context), pointer :: context
    integer :: to, from, bytes
    integer :: generation = 0 ! of the data
    character, allocatable :: outgoing(:), incoming(:)
  end type

contains

  ! Differs by sender, place and generation, so that no other data passes for it.
  function pattern(ring, sender)
    type(ring_state), intent(in) :: ring
    integer, intent(in) :: sender
    character, allocatable :: pattern(:)
    integer :: place
    pattern = [(achar(mod(mod(place, 113) + 7*sender + ring%generation, 127)), place=1, ring%bytes)]
  end function

  integer(c_int32_t) function setup(context, instance) bind(c, name="ring_setup")
    type(mpitrial_context), intent(in), target :: context
    type(mpitrial_instance), intent(inout) :: instance
    type(ring_state), pointer :: ring
    integer :: shift

    if (context%size > huge(0) .or. 3*context%size > context%memory) then
      setup = mpitrial_because(context, MPITRIAL_SKIP, "the messages are too large")
      return
    end if
    shift = mod(int(mpitrial_integer(context, "shift")), context%ranks)
    allocate (ring)
    ring%context => context
    ring%to = modulo(context%rank + shift, context%ranks)
    ring%from = modulo(context%rank - shift, context%ranks)
    ring%bytes = int(context%size)
    ! This touches every page, so that no timed iteration has to.
    ring%outgoing = pattern(ring, context%rank)
    ring%incoming = ring%outgoing

    instance%state = c_loc(ring)
    instance%bytes = real(context%size, c_double)
    setup = MPITRIAL_OK
  end function

  ! Only this is timed.
  integer(c_int32_t) function run(state, iterations) bind(c, name="ring_run")
    type(c_ptr), value :: state
    integer(c_int64_t), value :: iterations
    type(ring_state), pointer :: ring
    integer(c_int64_t) :: iteration
    integer :: error

    call c_f_pointer(state, ring)
    do iteration = 1, iterations
      call MPI_Sendrecv(ring%outgoing, ring%bytes, MPI_BYTE, ring%to, 0, ring%incoming, ring%bytes, MPI_BYTE, &
                        ring%from, 0, ring%context%comm, MPI_STATUS_IGNORE, error)
    end do
    run = MPITRIAL_OK
  end function

  ! The timed data might be left over from the first iteration, so one more moves new data.
  integer(c_int32_t) function check(state) bind(c, name="ring_verify")
    type(c_ptr), value :: state
    type(ring_state), pointer :: ring

    call c_f_pointer(state, ring)
    ring%generation = ring%generation + 1
    ring%outgoing = pattern(ring, ring%context%rank)
    check = run(state, 1_c_int64_t)
    if (any(ring%incoming /= pattern(ring, ring%from))) then
      check = mpitrial_because(ring%context, MPITRIAL_ERROR, "wrong data")
    end if
  end function

  integer(c_int32_t) function teardown(state) bind(c, name="ring_teardown")
    type(c_ptr), value :: state
    type(ring_state), pointer :: ring

    call c_f_pointer(state, ring)
    deallocate (ring)
    teardown = MPITRIAL_OK
  end function
end module
