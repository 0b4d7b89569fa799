//! RSpec, minitest, PHPUnit and Bats.

use crate::Scenario;

const RUBY_SOURCE: (&str, &str) = ("lib/shop.rb", "def answer() = 41\n");
const MINITEST_TESTS: &str = "require 'minitest/autorun'\nrequire 'shop'\nclass ShopTest < Minitest::Test\n  \
    def test_stable() = pass\n  def test_computes() = assert_equal(42, answer())\nend\n";

#[test]
fn reads_rspec_under_bundler() {
    let tests = "require 'shop'\nRSpec.describe 'Shop' do\n  it('stable') {}\n  it('computes') { expect(answer()).to eq 42 }\nend\n";
    let scenario = Scenario {
        files: &[("Gemfile", "gem 'rspec'\n"), RUBY_SOURCE, ("spec/shop_spec.rb", tests)],
        prepare_script: "bundle lock --local",
        source_path: RUBY_SOURCE.0,
        test_path: "spec/shop_spec.rb",
        stable_case: "spec/shop_spec.rb::Shop > stable",
        expected_config: "bundle install",
    };
    scenario.assert_loop_outcomes();
}

#[test]
fn reads_minitest_under_rake() {
    let rakefile = "require 'rake/testtask'\nRake::TestTask.new { |task| task.pattern = 'test/*_test.rb' }\n";
    let scenario = Scenario {
        files: &[("Rakefile", rakefile), RUBY_SOURCE, ("test/shop_test.rb", MINITEST_TESTS)],
        prepare_script: "",
        source_path: RUBY_SOURCE.0,
        test_path: "test/shop_test.rb",
        stable_case: "ShopTest::test_stable",
        expected_config: "rake test",
    };
    scenario.assert_loop_outcomes();
}

/// Deleting the first example renumbers the method of the second.
#[test]
fn reads_minitest_specs_without_rake() {
    let tests = "require 'minitest/autorun'\nrequire 'shop'\ndescribe 'Shop' do\n  it('stable') {}\n  \
        it('computes') { assert_equal 42, answer() }\nend\n";
    let scenario = Scenario {
        files: &[RUBY_SOURCE, ("spec/shop_spec.rb", tests)],
        prepare_script: "",
        source_path: RUBY_SOURCE.0,
        test_path: "spec/shop_spec.rb",
        stable_case: "Shop::stable",
        expected_config: "ruby -Ilib",
    };
    scenario.assert_loop_outcomes();
}

#[test]
fn reads_phpunit_under_composer() {
    let tests = "<?php\nclass ShopTest extends PHPUnit\\Framework\\TestCase {\n\
        function test_stable() { $this->assertTrue(true); }\n\
        function test_computes() { $this->assertSame(42, answer()); }\n}\n";
    let settings = "<phpunit bootstrap='vendor/autoload.php' cacheResult='false'>\
        <testsuites><testsuite name='all'><directory>tests</directory></testsuite></testsuites></phpunit>";
    let scenario = Scenario {
        files: &[
            (
                "composer.json",
                r#"{"autoload": {"files": ["shop.php"]}, "repositories": {"packagist.org": false}}"#,
            ),
            ("phpunit.xml.dist", settings),
            ("shop.php", "<?php function answer() { return 41; }\n"),
            ("tests/ShopTest.php", tests),
        ],
        prepare_script: "composer update --no-interaction",
        source_path: "shop.php",
        test_path: "tests/ShopTest.php",
        stable_case: "ShopTest::test_stable",
        expected_config: "composer install",
    };
    scenario.assert_loop_outcomes();
}

#[test]
fn reads_bats() {
    let scenario = Scenario {
        files: &[
            ("shop.sh", "echo 41\n"),
            (
                "test/shop.bats",
                "@test stable { true; }\n@test computes { [ \"$(echo 'answer()' | sed \"s/.*)/$(sh shop.sh)/\")\" = 42 ]; }\n",
            ),
        ],
        prepare_script: "",
        source_path: "shop.sh",
        test_path: "test/shop.bats",
        stable_case: "shop.bats::stable",
        expected_config: "bats --formatter junit",
    };
    scenario.assert_loop_outcomes();
}
